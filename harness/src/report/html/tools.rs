//! The page's table of probed tools.

use std::fmt::{self, Write};

use super::{Text, heading};
use crate::report::tools;
use crate::verdict::Report;

/// Nothing if no tool was probed.
pub(super) fn section(out: &mut String, report: &Report) -> fmt::Result {
    let rows = tools::rows(report);
    if rows.is_empty() {
        return Ok(());
    }
    heading(out, "tools", "Tools", rows.len())?;
    out.push_str("<div class=\"wide\"><table><thead><tr>");
    for title in tools::HEADINGS {
        write!(out, "<th scope=\"col\">{title}</th>")?;
    }
    out.push_str("</tr></thead><tbody>\n");
    for row in rows {
        let status = row.status.name();
        write!(
            out,
            r#"<tr data-status="{status}"><th scope="row"><b>{}</b></th>"#,
            Text(&row.name)
        )?;
        for figure in &row.figures {
            write!(out, " <td>{figure}</td>")?;
        }
        write!(
            out,
            r#" <td><strong class="{status}">{}</strong>{}"#,
            row.outcome,
            Text(&row.found)
        )?;
        for note in &row.notes {
            write!(out, " <div class=\"dim\">{}</div>", Text(note))?;
        }
        out.push_str("</td></tr>\n");
    }
    out.push_str("</tbody></table></div>\n");
    if let Some((sentence, json)) = tools::advice(report) {
        writeln!(
            out,
            "<p>{sentence}</p><pre class=\"command\">{}</pre>",
            Text(&json)
        )?;
    }
    out.push_str("</section>\n");
    Ok(())
}
