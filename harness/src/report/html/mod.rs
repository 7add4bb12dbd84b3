//! The HTML report: one page that needs no other file, and reads without its script too.
//!
//! `html!` escapes whatever is put into it. Only [`render`] passes anything through unescaped.

mod findings;
mod grid;
mod header;
mod tools;

use std::path::Path;

use base64::Engine;
use maud::{Markup, PreEscaped, html};

use super::{Rerun, items};
use crate::text::inert;
use crate::verdict::{Report, Status};

const START: &str = "<!doctype html>\n<!-- mcp-conform report -->";

/// Whether replacing this file would lose nothing but an earlier HTML report.
pub(crate) fn is_in(path: &Path) -> bool {
    std::fs::read(path).is_ok_and(|bytes| bytes.starts_with(START.as_bytes()))
}

pub(crate) fn render(report: &Report, rerun: Rerun<'_>) -> String {
    // A browser hashes them with plain line ends, whatever the checkout had.
    let [style, script] =
        [include_str!("page.css"), include_str!("page.js")].map(|text| text.replace('\r', ""));
    // Should any text ever get through as markup, the policy lets it run nothing and fetch nothing.
    let policy = format!(
        "default-src 'none'; base-uri 'none'; form-action 'none'; style-src '{}'; script-src '{}'",
        digest(&style),
        digest(&script)
    );
    // Our markup has no control character, not even a line break, so any in the body is a server's and is made visible.
    let body = body(report, rerun).into_string();
    let page = html! {
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (items::headline(report).0) ": " (inert(&items::server_name(report))) " · mcp-conform" }
                style { (PreEscaped(&style)) }
            }
            body {
                (PreEscaped(inert(&body)))
                script type="module" { (PreEscaped(&script)) }
            }
        }
    };
    format!("{START}\n{}\n", page.into_string())
}

fn digest(text: &str) -> String {
    let digest = hmac_sha256::Hash::hash(text.as_bytes());
    let encoded = base64::engine::general_purpose::STANDARD.encode(digest);
    format!("sha256-{encoded}")
}

fn body(report: &Report, rerun: Rerun<'_>) -> Markup {
    let notes = report.notes();
    html! {
        (header::header(report))
        (header::toolbar(report))
        main {
            (findings::section(report, rerun))
            (tools::sections(report))
            (grid::section(report))
            @if !notes.is_empty() {
                section #notes {
                    h2 { "Notes" }
                    ul { @for note in notes { li { (prose(note)) } } }
                }
            }
        }
    }
}

/// The heading of a section that can be searched. The script keeps its count true.
fn heading(title: &str, count: usize) -> Markup {
    html! { h2 { (title) " " output.dim { (count) } } }
}

fn badge(status: Status, text: &str) -> Markup {
    html! { span class={ "badge " (status.name()) } { (text) } }
}

/// Text to paste elsewhere. The search leaves it out, since every command has the same words.
fn copyable(text: &str) -> Markup {
    html! {
        div.copyable.unsearched {
            pre.command { (text) }
            button type="button" aria-live="polite" hidden { "Copy" }
        }
    }
}

/// A sentence, with what stands in backticks set as code.
fn prose(text: &str) -> Markup {
    if text.contains("``") || text.matches('`').count() % 2 == 1 {
        return html! { (text) };
    }
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 0 { (part) } @else { code { (part) } }
        }
    }
}
