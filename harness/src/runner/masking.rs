//! Where a run learns its secrets, and takes them out of its report.

use crate::secrets;
use crate::settings::Settings;
use crate::verdict::{Report, Verdict};

/// What cases add is noted as they run.
pub(super) fn note_secrets(settings: &Settings) {
    secrets::note_arguments(&settings.target.command);
    secrets::note_arguments(
        settings
            .target
            .image
            .iter()
            .flat_map(|image| &image.options),
    );
    for (name, value) in &settings.target.env {
        secrets::note(name, value);
    }
    for (name, value) in (settings.target.headers.iter()).filter_map(|line| line.split_once(':')) {
        secrets::note(name, value.trim());
    }
    // Its password, and each parameter of its query.
    if let Some(url) = &settings.target.url {
        secrets::note_arguments(url.split(['?', '&']));
    }
    for (name, value) in &settings.vars {
        match value.as_str() {
            Some(text) => secrets::note(name, text),
            None => secrets::note_arguments([value.to_string()]),
        }
    }
}

/// Field by field, since masking a rendered report could damage its syntax or its ids.
pub(super) fn mask(report: &mut Report) {
    let mask = |text: &mut String| *text = secrets::mask(text).into_owned();
    let server = &mut report.server;
    (server.name.iter_mut())
        .chain(&mut server.version)
        .chain([&mut server.launched])
        .chain(&mut report.remarks)
        .for_each(mask);
    for result in &mut report.results {
        let findings = match &mut result.verdict {
            Verdict::Pass => continue,
            Verdict::Skip(skip) => {
                skip.reason_mut().into_iter().for_each(mask);
                continue;
            }
            Verdict::Found(findings) => findings,
        };
        for finding in findings {
            let places = (finding.differences.iter_mut())
                .flat_map(|place| [&mut place.pointer, &mut place.expected, &mut place.actual]);
            [&mut finding.subject, &mut finding.message]
                .into_iter()
                .chain(&mut finding.hint)
                .chain(&mut finding.stderr)
                .chain(places)
                .for_each(mask);
            for frame in &mut finding.frames {
                frame.text = secrets::mask(&frame.text).into();
            }
        }
    }
}
