//! The page's findings, each with its evidence.

use std::fmt::{self, Write};

use super::{Prose, Text, heading};
use crate::pattern::Difference;
use crate::report::items::{self, Item};
use crate::report::terminal::Rerun;
use crate::verdict::Status;

/// The first check is unfolded unless it comes with the SDK, and so are this many if they fail.
const UNFOLDED: usize = 3;
/// For one check and status. The rest are only counted.
const MAX_FINDINGS: usize = 100;
const MAX_DIFFERENCES: usize = 100;

pub(super) fn section(out: &mut String, groups: &[&[Item<'_>]], rerun: Rerun<'_>) -> fmt::Result {
    heading(out, "findings", "Findings", groups.len())?;
    for (index, group) in groups.iter().enumerate() {
        let Item {
            result, finding, ..
        } = group[0];
        let is_open = (index == 0 && finding.origin.is_none())
            || (index < UNFOLDED && finding.status == Status::Fail);
        let origin = items::sdk(group)
            .map(|sdk| format!(" <span class=\"origin\">comes with {}</span>", Text(sdk)));
        let more = (group.len() > 1)
            .then(|| format!(" <span class=\"dim\">and {} more</span>", group.len() - 1));
        writeln!(
            out,
            r#"<details id="finding-{index}" class="{status}" data-status="{status}"{}><summary><span class="badge">{status}</span> <b>{}</b> <span class="dim">{}</span>{}
<span class="first">{}{}</span></summary>"#,
            if is_open { " open" } else { "" },
            Text(&result.check.id),
            items::revisions(group),
            origin.unwrap_or_default(),
            Prose(&finding.violation.message),
            more.unwrap_or_default(),
            status = finding.status.name(),
        )?;
        for item in group.iter().take(MAX_FINDINGS) {
            evidence(out, item, group.len() > 1, rerun)?;
        }
        if group.len() > MAX_FINDINGS {
            writeln!(
                out,
                "<p class=\"dim\">{} more are not shown.</p>",
                group.len() - MAX_FINDINGS
            )?;
        }
        out.push_str("</details>\n");
    }
    out.push_str("</section>\n");
    Ok(())
}

fn evidence(
    out: &mut String,
    item: &Item<'_>,
    has_siblings: bool,
    rerun: Rerun<'_>,
) -> fmt::Result {
    let (result, violation) = (item.result, &item.finding.violation);
    out.push_str("<dl>");
    if has_siblings {
        let (message, revisions) = (Prose(&violation.message), item.revisions.join(", "));
        row(
            out,
            "Found",
            format_args!("{message} <span class=\"dim\">{revisions}</span>"),
        )?;
    }
    let links = result
        .requirements(Some(item.finding))
        .into_iter()
        .map(|row| {
            format!(
                r#" <a href="{}" rel="noreferrer">{}</a>"#,
                Text(&row.link(result.revision)),
                Text(row.id)
            )
        });
    row(
        out,
        "Rule",
        format_args!("{}{}", Prose(&result.check.title), String::from_iter(links)),
    )?;
    if let Some(location) = &violation.location {
        row(out, "Step", Text(&location.to_string()))?;
    }
    if let Some(case) = &violation.during {
        row(out, "During", Text(case))?;
    }
    if !violation.frames.is_empty() {
        let frames = violation.frames.iter().map(|frame| {
            let (writer, text) = (frame.direction.writer(), Text(&frame.text));
            format!("<li class=\"{writer}\"><span class=\"dim\">{writer}</span> <pre>{text}</pre></li>\n")
        });
        row(
            out,
            "Frames",
            format_args!("<ol class=\"frames\">{}</ol>", String::from_iter(frames)),
        )?;
    }
    if !violation.differences.is_empty() {
        let mut diff = String::from_iter(
            violation
                .differences
                .iter()
                .take(MAX_DIFFERENCES)
                .map(difference),
        );
        if let rest @ 1.. = violation.differences.len().saturating_sub(MAX_DIFFERENCES) {
            write!(diff, "and {rest} more places")?;
        }
        row(out, "Diff", format_args!("<pre>{diff}</pre>"))?;
    }
    if !violation.stderr.is_empty() {
        let lines = violation
            .stderr
            .iter()
            .map(|line| format!("{}\n", Text(line)));
        row(
            out,
            "Stderr",
            format_args!("<pre>{}</pre>", String::from_iter(lines)),
        )?;
    }
    if let Some(hint) = &violation.hint {
        row(out, "Hint", Prose(hint))?;
    }
    if let Some(origin) = &item.finding.origin {
        row(out, "Origin", Prose(&crate::report::origin(origin)))?;
    }
    if result.check.racy {
        row(out, "Note", crate::report::RACY)?;
    }
    let command = rerun(result, item.finding);
    row(
        out,
        "Rerun",
        format_args!("<pre class=\"command\">{}</pre>", Text(&command)),
    )?;
    out.push_str("</dl>");
    Ok(())
}

fn row(out: &mut String, label: &str, markup: impl fmt::Display) -> fmt::Result {
    writeln!(out, "<dt>{label}</dt> <dd>{markup}</dd>")
}

fn difference(place: &Difference) -> String {
    let pointer = match place.pointer.as_str() {
        "" => "the whole",
        pointer => pointer,
    };
    let line = place.line.map(|line| format!(" (line {line})"));
    let whole = [
        format!("- {}", place.expected),
        format!("+ {}", place.actual),
    ];
    let lines = match place.text_diff.is_empty() {
        true => &whole[..],
        false => &place.text_diff,
    };
    let lines = lines.iter().map(|line| match line.chars().next() {
        Some('-') => format!("<del>{}</del>\n", Text(line)),
        Some('+') => format!("<ins>{}</ins>\n", Text(line)),
        _ => format!("{}\n", Text(line)),
    });
    format!(
        "<b>{}{}</b>\n{}",
        Text(pointer),
        line.unwrap_or_default(),
        String::from_iter(lines)
    )
}
