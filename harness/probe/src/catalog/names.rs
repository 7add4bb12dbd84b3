//! What names and descriptions suggest. These are guesses: none of them keeps real data safe.

use serde_json::Value;

use super::{ArgumentRole, Role};

/// Words, of which a name has to end in one or to hold one.
pub(crate) enum Words {
    Last(&'static str),
    Any(&'static str),
}
use Words::{Any, Last};

const READS: Words =
    Any("get list search read find show query fetch count describe lookup view retrieve recall");
const CREATES: Words =
    Any("create add insert new save store put write register remember append post upsert make");
const UPDATES: Words = Any("update edit modify patch change rename set");
const DELETES: Words = Any("delete remove drop forget destroy purge erase");
/// Verbs that also name things, as in `post_search`.
const ALSO_NOUNS: Words = Any("post store set patch change register view query count");
/// Words of a name that do not say what kind of record it is about.
const FILLERS: Words = Any("by id all a an of one to from detail info");
const DOCUMENTS: Words = Any("log doc documentation reference manual traceback echo");
const REPORTS: Words = Any("error history status health check validate verify lint test");
const HEALTH: Words = Any("health healthcheck ping connectivity diagnostic diagnose");
const LIMITS: &str = "limit,max result,max item,max count,max row,max entry,max hit,num result,\
                      n result,top k,top n,last n,page size,per page,count,top,n,k";

/// Its value picks out a record, and means nothing by itself.
const IDS: Words = Last("id uid uuid guid pk sha hash");
/// Its value picks out a record by something that its creator chose.
const KEYS: Words = Last(
    "key slug name identifier uri code sku handle username ref revision branch table collection",
);
pub(crate) const PATH: Words =
    Last("path filepath filename file dir directory folder cwd root destination");
pub(crate) const FOLDER: Words = Last("dir directory folder");
/// The folder in which a tool looks for its own files.
pub(crate) const ROOT: Words = Last("root cwd");
/// What something is to become.
pub(crate) const NEW: Words = Any("new destination output");
pub(crate) const QUERY: Words = Last("query q search term keyword pattern regex prefix contain");
pub(crate) const PROSE: Words =
    Last("content body text description entry message summary observation");
/// Its value is run, so any error may be the caller's own.
pub(crate) const CODE: Words = Last("expression expr formula code script command");
pub(crate) const HOST: Words =
    Last("url uri endpoint host hostname domain ip server address link site website webhook");
/// Its value is meant to be several parts of a URL.
pub(crate) const ROUTE: Words = Last("route querystring param parameter");
pub(crate) const AMOUNT: Words = Any("amount price cost total sum value count quantity size score");
/// A large value of it is likely to ask for as much memory.
pub(crate) const SIZE: Words =
    Any("size length count width height depth n num row col column time step repeat byte");
/// A server may rightly keep it from its readers.
pub(crate) const SECRET: Words = Any("password secret token credential");
pub(crate) const TIME_LIMIT: Words = Any("timeout wait");
/// It keeps count of writes or uses, and so changes with calls that change nothing else.
pub(crate) const BOOKKEEPING: Words =
    Any("version revision rev etag updated modified accessed cache cached hit quota usage audit");
/// It says that something old is to go, or may.
pub(crate) const REPLACING: Words =
    Any("replace overwrite put upsert merge clear reset remove unset");
/// It decides whether a write is really made.
pub(crate) const GUARD: Words = Any("confirm dry force preview apply execute commit simulate");
/// A description says that its argument has an effect only beside another.
pub(crate) const CONDITIONAL: Words = Any("only if when unless require required");

impl Words {
    pub(crate) fn fit(&self, name: &str) -> bool {
        let (Last(list) | Any(list)) = self;
        let most = if matches!(self, Last(_)) {
            1
        } else {
            usize::MAX
        };
        let mut words = words(name).into_iter().rev().take(most);
        words.any(|word| list.split(' ').any(|it| it == word))
    }
}

/// What the name and the description of an operation suggest.
#[derive(Clone, Debug)]
pub(crate) struct Guess {
    /// `None` if its name has no verb that is known here.
    pub role: Option<Role>,
    /// The words that say what kind of record it is about.
    pub noun: Vec<String>,
    /// Its results are documents or logs, so words of failure in them are data.
    pub quotes: bool,
    /// That nothing was found is a proper result of it.
    pub searches: bool,
    /// It answers a question, to which no is a proper answer.
    pub judges: bool,
    pub waits: bool,
    pub renames: bool,
    /// It is there to say whether something works, so that it does not is a proper result.
    pub checks_health: bool,
    /// It says that it replaces a whole record, so members that are left out may go.
    pub replaces: bool,
}

impl Guess {
    pub(super) fn of(name: &str, listing: &Value) -> Self {
        let about = format!("{name} {}", listing["description"].as_str().unwrap_or(""));
        let mut noun = words(name);
        let verbs = noun.iter().filter(|word| verb(word).is_some());
        let own_verb = verbs.min_by_key(|word| ALSO_NOUNS.fit(word)).cloned();
        noun.retain(|word| Some(word) != own_verb.as_ref() && !FILLERS.fit(word));
        let role = own_verb.as_deref().and_then(verb);
        let is_reader = role == Some(Role::Read) || listing["annotations"]["readOnlyHint"] == true;
        let has = |list| Any(list).fit(name);
        let tests_a_login =
            has("test check verify validate") && has("connection auth credential key token");
        Self {
            role,
            noun,
            quotes: has("echo") || (is_reader && (DOCUMENTS.fit(&about) || REPORTS.fit(name))),
            searches: has("search list find exist has check"),
            judges: has("check verify validate exist"),
            checks_health: HEALTH.fit(name) || tests_a_login,
            renames: has("rename"),
            waits: has("wait await listen"),
            replaces: Any("replace overwrite put upsert").fit(&about),
        }
    }
}

pub(super) fn verb(name: &str) -> Option<Role> {
    let roles = [Role::Read, Role::Create, Role::Update, Role::Delete];
    let mut verbs = [READS, CREATES, UPDATES, DELETES].into_iter().zip(roles);
    Some(verbs.find(|(words, _)| words.fit(name))?.1)
}

/// `note`, `id` of `note_ids`, `noteIds` and `note-id`.
pub(crate) fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut after_lower) = (String::new(), false);
    for c in name.chars().take(300) {
        if c.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = c.is_lowercase();
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
    }
    let lower = spaced.to_lowercase();
    lower.split_whitespace().map(singular).collect()
}

fn singular(word: &str) -> String {
    let is_plural = word.len() > 2 && !["ss", "us", "is"].iter().any(|end| word.ends_with(end));
    match (word.strip_suffix("ies"), word.strip_suffix('s')) {
        (Some(stem), _) if stem.len() > 1 => format!("{stem}y"),
        (_, Some(stem)) if is_plural => stem.to_owned(),
        _ => word.to_owned(),
    }
}

pub(crate) fn is_same(one: &str, other: &str) -> bool {
    one == other || words(one) == words(other)
}

/// Whether the text has a word that starts with one of the name's.
pub(crate) fn mentions(text: &str, name: &str) -> bool {
    let (said, own) = (words(text), words(name));
    let mut own = own.iter().filter(|word| word.len() > 2);
    own.any(|own| said.iter().any(|it| it.starts_with(own)))
}

pub(crate) fn is_id(name: &str) -> bool {
    IDS.fit(name) || (words(name).len() > 1 && Last("number no num").fit(name))
}

/// Whether it is an id, and does not say of what.
pub(crate) fn is_bare_id(name: &str) -> bool {
    IDS.fit(name) && words(name).len() == 1
}

/// Whether its value may pick out a record.
pub(crate) fn is_identifier(name: &str) -> bool {
    is_id(name) || PATH.fit(name) || KEYS.fit(name)
}

pub(crate) fn is_old(name: &str) -> bool {
    words(name).first().is_some_and(|it| it == "old")
}

/// Whether it names one end of a relation, or text that is there already.
pub(crate) fn is_reference(name: &str) -> bool {
    Last("from to source target parent").fit(name) || is_old(name)
}

pub(crate) fn is_total(name: &str) -> bool {
    ["total", "total count", "total result", "total item"].contains(&words(name).join(" ").as_str())
}

pub(crate) fn is_next_cursor(name: &str) -> bool {
    Any("cursor").fit(name) || (Any("next").fit(name) && Any("token").fit(name))
}

/// The first position, a start that is before any end, and enough rows or the like to have that end.
pub(crate) fn usual_number(name: &str) -> f64 {
    let has = |list| Any(list).fit(name);
    match (Last("index idx position").fit(name), has("end to last")) {
        (true, is_end) => f64::from(u8::from(is_end)),
        _ if has("start from first min") => 1.0,
        _ if name.ends_with('s') => 3.0,
        _ => 2.0,
    }
}

/// For the name of a length of time, the value that makes a call slow enough to overlap with others.
pub(crate) fn short_wait(name: &str) -> Option<f64> {
    if Any("ms milli millis millisecond").fit(name) {
        return Some(600.0);
    }
    let is_wait = Any("second sec duration delay wait sleep").fit(name);
    is_wait.then_some(1.0)
}

/// What an argument of a list is for. `kind` is its JSON type, or that of its elements.
pub(super) fn argument_role(name: &str, kind: &str, about: &str) -> ArgumentRole {
    let is_number = kind == "integer" || kind == "number";
    let presents = Last("format unit currency language locale timezone order direction mode by");
    let is_denied = Any("exclude not without except").fit(name)
        || Any("never ignored deprecated identity prioritized preferred boost").fit(about)
        || about.to_lowercase().contains("not a filter");
    match words(name).join(" ").as_str() {
        phrase if is_number && LIMITS.split(',').any(|it| it == phrase) => ArgumentRole::Limit,
        "offset" | "skip" | "start at" if is_number => ArgumentRole::Offset,
        "page" | "page number" if is_number => ArgumentRole::Page,
        "cursor" | "page token" | "start cursor" => ArgumentRole::Cursor,
        "sort" | "sort by" | "order by" | "sort field" => ArgumentRole::Sort,
        _ if is_denied || presents.fit(name) || QUERY.fit(name) => ArgumentRole::Other,
        _ if kind == "string" && !PATH.fit(name) && !HOST.fit(name) => ArgumentRole::Filter,
        _ => ArgumentRole::Other,
    }
}

/// How well a value that an operation about `noun` calls `held` suits the argument `wanted`, from 0 to 4.
pub(super) fn likeness(wanted: &str, held: &str, noun: &[String], is_same_kind: bool) -> u8 {
    let (wanted_words, held_words) = (words(wanted), words(held));
    let is_bare = |name: &str| is_bare_id(name) || words(name) == ["number"];
    // Whether it is the id of what the operation is about.
    let is_of_noun = |words: &[String]| match words {
        [.., kind, last] => (IDS.fit(last) || last == "number") && noun.contains(kind),
        [only] => noun.contains(&only.trim_end_matches("id").to_owned()),
        [] => false,
    };
    let holds_own_id = is_bare(held) || is_of_noun(&held_words);
    if is_bare(wanted) && holds_own_id {
        return if is_same_kind { 4 } else { 2 };
    }
    // `project` takes the `name` of what `create_project` made.
    let is_own_key = holds_own_id || (held_words == ["name"] && wanted_words.len() == 1);
    if wanted_words == held_words || (is_own_key && is_of_noun(&wanted_words)) {
        return 4;
    }
    if is_id(wanted) || is_id(held) {
        return u8::from(is_identifier(held) || holds_own_id);
    }
    if wanted_words.last() == held_words.last() || (PATH.fit(wanted) && PATH.fit(held)) {
        return 2 + u8::from(wanted_words.iter().any(|it| noun.contains(it)));
    }
    // `source_sheet` takes a `sheet_name`.
    let is_its_key = held_words.len() == 2 && KEYS.fit(held);
    let is_related = (is_its_key && wanted_words.last() == held_words.first())
        || (wanted_words == ["identifier"] && (KEYS.fit(held) || held_words == ["title"]))
        || (is_reference(wanted) && is_identifier(held) != is_old(wanted));
    2 * u8::from(is_related)
}
