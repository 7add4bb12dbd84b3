//! Rebuilds when a case is added, which `include_dir!` alone does not notice.

fn main() {
    println!("cargo::rerun-if-changed=cases");
}
