use std::process::Command;

use super::*;
use crate::transport::Image;

#[test]
#[ignore = "needs Docker and Podman"]
fn a_panic_leaves_no_container() {
    std::env::var_os("MCP_CONFORM_ENGINES").expect("start fixtures/docker/engines.sh");
    for engine in ["docker", "podman"] {
        let label = format!("label=panic={}", std::process::id());
        let containers = || {
            let listed = Command::new(engine)
                .args(["ps", "--all", "--quiet", "--filter", &label])
                .output();
            listed.unwrap().stdout
        };
        let mut settings = Settings::default();
        settings.target.image = Some(Image {
            name: "mcp-conform-palace:test".to_owned(),
            engine: Some(engine.into()),
            options: vec![format!("--{label}").into()],
        });
        let selection = Selection::new(&settings).unwrap();
        let observer = |_: Progress<'_>| assert!(containers().is_empty(), "while one runs");
        let attempt = std::panic::AssertUnwindSafe(|| run(&settings, &selection, &observer));
        let panic = std::panic::catch_unwind(attempt).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"while one runs"));
        assert!(containers().is_empty());
    }
}
