//! What the name of a tool or an argument says about it.

/// Last words of a name whose value picks out a record and means nothing by itself.
const IDS: &[&str] = &["id", "uid", "uuid", "guid", "pk", "pid"];
/// Those that pick out a record by something that its creator chose.
const KEYS: &[&str] = &[
    "key", "slug", "name", "title", "path", "filename", "file", "uri", "code", "sku", "handle",
    "username", "email", "ref", "label",
];
const PLACES: &[&str] = &["path", "dir", "folder", "file", "root", "cwd", "repo"];
const HOSTS: &[&str] = &[
    "url", "uri", "endpoint", "host", "hostname", "domain", "ip", "server", "address", "link",
    "site", "website", "webhook",
];
const QUERIES: &[&str] = &[
    "query",
    "q",
    "search",
    "term",
    "keyword",
    "pattern",
    "regex",
    "prefix",
    "contains",
    "substring",
    "needle",
    "text",
];
const PROSE: &[&str] = &[
    "content",
    "body",
    "text",
    "description",
    "entry",
    "message",
    "note",
    "summary",
    "observation",
];
/// Names of a choice among the tool's own ways of working, which is nobody's data.
const OPTIONS: &[&str] = &[
    "type",
    "kind",
    "status",
    "state",
    "priority",
    "severity",
    "level",
    "mode",
    "format",
    "unit",
    "category",
    "op",
    "operation",
    "operator",
    "order",
    "sort",
    "direction",
    "style",
    "color",
    "currency",
    "language",
    "locale",
    "timezone",
    "encoding",
    "algorithm",
];
const LIMITS: &[&str] = &[
    "limit",
    "max result",
    "max item",
    "max count",
    "max row",
    "max entry",
    "max hit",
    "num result",
    "n result",
    "top k",
    "top n",
    "last n",
    "page size",
    "per page",
    "count",
    "top",
    "n",
    "k",
];

/// `note`, `id` of `note_ids`, `noteIds` and `note-id`.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in name.chars().take(200) {
        if c.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = c.is_lowercase();
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
    }
    (spaced.to_lowercase().split_whitespace())
        .map(singular)
        .collect()
}

fn singular(word: &str) -> String {
    let is_plural = word.len() > 2 && !["ss", "us", "is"].iter().any(|end| word.ends_with(end));
    match (word.strip_suffix("ies"), word.strip_suffix('s')) {
        (Some(stem), _) if stem.len() > 1 => format!("{stem}y"),
        (_, Some(stem)) if is_plural => stem.to_owned(),
        _ => word.to_owned(),
    }
}

pub(super) fn ends_in(name: &str, list: &[&str]) -> bool {
    (words(name).last()).is_some_and(|word| list.contains(&word.as_str()))
}

pub(super) fn has_word(name: &str, list: &[&str]) -> bool {
    (words(name).iter()).any(|word| list.contains(&word.as_str()))
}

pub(super) fn is_id(name: &str) -> bool {
    match &words(name)[..] {
        [.., last] if IDS.contains(&last.as_str()) => true,
        [_, .., last] => ["number", "no", "num"].contains(&last.as_str()),
        _ => false,
    }
}

/// Whether its value may pick out a record.
pub(super) fn is_identifier(name: &str) -> bool {
    is_id(name) || ends_in(name, KEYS)
}

/// Whether an empty value might mean the working folder.
pub(super) fn is_path(name: &str) -> bool {
    let name = name.to_lowercase();
    PLACES.iter().any(|word| name.contains(word))
}

pub(super) fn is_host(name: &str) -> bool {
    ends_in(name, HOSTS)
}

pub(super) fn is_query(name: &str) -> bool {
    ends_in(name, QUERIES)
}

pub(super) fn is_prose(name: &str) -> bool {
    ends_in(name, PROSE)
}

pub(super) fn is_option(name: &str) -> bool {
    ends_in(name, OPTIONS)
}

/// Whether its value is run, so that any error may be the caller's own.
pub(super) fn is_code(name: &str) -> bool {
    ends_in(
        name,
        &["expression", "expr", "formula", "code", "script", "sql"],
    )
}

/// Whether an optional argument with this description could be meant to narrow a list.
pub(super) fn may_filter(name: &str, about: &str) -> bool {
    let presents = [
        "format",
        "unit",
        "currency",
        "language",
        "locale",
        "timezone",
        "sort",
        "order",
        "direction",
        "mode",
        "by",
    ];
    let is_other = ends_in(name, &presents) || is_query(name) || is_path(name) || is_host(name);
    let is_denied = has_word(name, &["exclude", "not", "without", "except"])
        || has_word(about, &["never", "ignored", "deprecated", "identity"])
        || about.to_lowercase().contains("not a filter");
    !(is_other || is_denied)
}

pub(super) fn is_limit(name: &str) -> bool {
    LIMITS.contains(&words(name).join(" ").as_str())
}

/// For the name of a length of time, the value that makes a call slow enough to overlap with others.
pub(super) fn short_wait(name: &str) -> Option<f64> {
    if has_word(name, &["ms", "milli", "millis", "millisecond"]) {
        Some(600.0)
    } else {
        has_word(
            name,
            &["second", "sec", "duration", "delay", "wait", "sleep"],
        )
        .then_some(1.0)
    }
}

/// The name of the argument at `pointer`, or of the array that holds it.
pub(super) fn at(pointer: &str) -> &str {
    let mut parts = pointer.rsplit('/');
    (parts.find(|part| part.parse::<usize>().is_err())).unwrap_or_default()
}
