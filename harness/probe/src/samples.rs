//! Small files for tools to read. Their text holds tracers, so that a result shows when it has come from one.

use std::fs;
use std::io::{self, Write};

use serde_json::Value;

use crate::catalog::names;
use crate::{TMP, json};

/// A folder with each sample that is text.
pub(crate) const FOLDER: &str = "${tmp}/samples";

struct Sample {
    name: &'static str,
    /// The words by which a description speaks of its format.
    words: &'static str,
    bytes: &'static [u8],
}

macro_rules! samples {
    ($($ending:literal = $words:literal;)*) => {
        &[$(Sample {
            name: concat!("sample.", $ending),
            words: concat!($ending, " ", $words),
            bytes: include_bytes!(concat!("../samples/sample.", $ending)),
        }),*]
    };
}

const SAMPLES: &[Sample] = samples! {
    "csv" = "";
    "docx" = "";
    "html" = "";
    "json" = "";
    "md" = "markdown";
    "pdf" = "";
    "png" = "image picture";
    "py" = "python code";
    "txt" = "";
    "xlsx" = "excel spreadsheet workbook";
    "xml" = "";
    "yaml" = "yml";
};

impl Sample {
    /// The sample in the first format that the text mentions.
    fn mentioned(text: &str) -> Option<&'static Self> {
        let mut words = text.split_whitespace().flat_map(names::words);
        let has = |sample: &Self, word: &str| sample.words.split(' ').any(|it| it == word);
        words.find_map(|word| SAMPLES.iter().find(|it| has(it, &word)))
    }

    fn text(&self) -> Option<&'static str> {
        let text = str::from_utf8(self.bytes).ok();
        text.filter(|_| !self.name.ends_with("pdf"))
    }
}

/// Whether the tracer is from a sample. They all start alike.
pub(crate) fn is_own(tracer: &str) -> bool {
    tracer.starts_with("probezbb")
}

/// How the name of a file ends that is described so.
pub(crate) fn ending(about: &str) -> Option<&'static str> {
    Sample::mentioned(about)?.name.strip_prefix("sample")
}

/// A document for an argument that is described so.
pub(crate) fn text(about: &str) -> Option<&'static str> {
    Sample::mentioned(about)?.text()
}

/// The path and the contents of each sample that a call names, by itself or by its folder.
pub(crate) fn named_by(arguments: &Value) -> Vec<(String, &'static [u8])> {
    let leaves = json::leaves(arguments);
    let texts = || leaves.iter().filter_map(|it| it.1.as_str());
    let mut named = Vec::new();
    for sample in SAMPLES {
        let path = format!("{TMP}/{}", sample.name);
        if texts().any(|it| it == path) {
            named.push((path, sample.bytes));
        }
        if sample.text().is_some() && texts().any(|it| it.starts_with(FOLDER)) {
            named.push((format!("{FOLDER}/{}", sample.name), sample.bytes));
        }
    }
    named
}

/// Makes the samples that a call names. If that fails, the call only finds no file.
///
/// The server can write in `scratch` too. Files and the folder are only ever created anew, so that neither
/// its changes are overwritten nor a link that it has left there is followed.
pub(crate) fn write(arguments: &Value, scratch: &str) {
    let mut is_folder_new = None;
    for (path, bytes) in named_by(arguments) {
        let make_folder = || fs::create_dir(FOLDER.replace(TMP, scratch)).is_ok();
        if !path.starts_with(FOLDER) || *is_folder_new.get_or_insert_with(make_folder) {
            let _ = create(&path.replace(TMP, scratch), bytes);
        }
    }
}

fn create(path: &str, bytes: &[u8]) -> io::Result<()> {
    fs::File::create_new(path)?.write_all(bytes)
}

#[cfg(unix)]
#[test]
fn a_link_that_the_server_leaves_is_not_followed() {
    let root = tempfile::TempDir::new().unwrap();
    let [scratch, real] = ["scratch", "real"].map(|it| root.path().join(it));
    for folder in [&scratch, &real] {
        fs::create_dir(folder).unwrap();
    }
    std::os::unix::fs::symlink(&real, scratch.join("samples")).unwrap();
    std::os::unix::fs::symlink(real.join("a"), scratch.join("sample.md")).unwrap();
    let paths = [FOLDER, "${tmp}/sample.md", "${tmp}/sample.csv"];
    write(&serde_json::json!(paths), scratch.to_str().unwrap());
    assert!(scratch.join("sample.csv").is_file());
    assert_eq!(fs::read_dir(real).unwrap().count(), 0);
}
