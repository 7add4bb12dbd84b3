//! The checks that probing makes. They are here, and not in its crate, so that every build can name them.

use crate::protocol::Level::{Advice, Must, Should};
use crate::rules::Rule;

pub(crate) static LISTED: Rule = Rule::own(
    Must,
    "probe/tool-listed",
    "Each tool named for probing is listed",
    "correct the name, or check that this is the server and the version that you mean",
);
pub(crate) static SURVIVES_RESTART: Rule = Rule::own(
    Must,
    "probe/write-survives-restart",
    "With --persistent, an acknowledged write outlasts a restart",
    "commit or flush the write before answering, and load the store at start-up",
);
pub(crate) static REACHED: Rule = Rule::own(
    Must,
    "probe/tool-reached",
    "Each named tool accepts a call, so does a third of all that are tried, and the server lets probing end",
    "choose tools with `--tool` or `--all-tools`, and give values that they accept with `--example`",
);

pub(crate) static TIMES_OUT: Rule = Rule::own(
    Should,
    "upstream/requests-time-out",
    "With --upstream-hang, a tool gives up a request that gets no reply",
    "give the HTTP client a time limit, and report its end with `isError`; if it has a longer one, raise `--timeout`",
);

pub(crate) static RULES: &[&Rule] = &[
    &LISTED,
    &Rule::own(
        Advice,
        "probe/input-generated",
        "Valid arguments can be generated from a probed tool's schema",
        "check that some value fits the schema; if one does, give it with `--example`",
    ),
    &Rule::own(
        Must,
        "probe/survives",
        "A probed tool answers every call, and the server keeps running",
        "catch what the handler throws and return it with `isError`; if it is only slow, raise `--timeout`",
    )
    .citing("jsonrpc/answer-every-request"),
    &Rule::own(
        Should,
        "probe/no-unhandled-exception",
        "Arguments that fit the schema raise no unhandled exception",
        "the SDK caught this, not your code: handle the case, or refuse it with a message that says what to send instead",
    ),
    &Rule::own(
        Must,
        "probe/refuses-invalid-input",
        "A probed tool refuses arguments that its schema forbids",
        "validate the arguments against `inputSchema` before the handler runs, or loosen the schema to what the tool takes",
    )
    .citing("tools/inputs-validated"),
    &Rule::own(
        Advice,
        "probe/refusal-explained",
        "A refusal says what was wrong with the call",
        "check the arguments first, and return a result with `isError` that names the argument, so that a model can correct its call",
    ),
    &Rule::own(
        Should,
        "probe/failure-sets-is-error",
        "A probed tool reports a failure as a result with isError",
        "return the failure as a result with `\"isError\": true`, so that neither a model nor a script takes it for success",
    )
    .citing("tools/execution-error-in-result"),
    &Rule::own(
        Advice,
        "probe/omitted-arguments",
        "A probed tool takes a call without arguments as one with {}",
        "the member is optional, and some hosts leave it out: default it to an empty object",
    ),
    &Rule::own(
        Should,
        "probe/loose-arguments",
        "A value sent as a string, or an unused optional sent as null or \"\", does not silently change the result",
        "models send such values: convert them to what was meant, or refuse them",
    ),
    &Rule::own(
        Should,
        "probe/output-fits-schema",
        "The SDK does not reject a tool's own result",
        "the handler returns something that its output schema or the protocol forbids, so the SDK sends an error in its place: correct the result or the schema",
    ),
    &Rule::own(
        Should,
        "probe/finite-numbers",
        "A result holds no NaN or Infinity",
        "look for a division by zero or an empty input, and return null or a refusal: JSON has no such numbers",
    ),
    &Rule::own(
        Should,
        "probe/values-serialized",
        "A result holds no placeholder such as [object Object]",
        "an object or a promise was turned into text as it stood: await it, and serialize it as JSON",
    ),
    &Rule::own(
        Should,
        "probe/media-matches-type",
        "The bytes of an image or a sound are what its MIME type says",
        "model APIs refuse such a result: set `mimeType` from the real format, and encode the bytes in base64 exactly once",
    ),
    &Rule::own(
        Should,
        "probe/no-stack-trace",
        "A reply holds no stack trace",
        "log the trace to stderr and return one sentence: it shows the server's files, and a model cannot act on it",
    ),
    &Rule::own(
        Should,
        "probe/no-secret-leak",
        "A reply holds no secret that the server was given",
        "whatever a tool returns goes to the model and into its host's logs: leave the value out, also from URLs and errors",
    ),
    &Rule::own(
        Should,
        "probe/result-fits-hosts",
        "A result is small enough for hosts to pass it on",
        "return a page or a summary, with a default limit, or link to a resource",
    ),
    &Rule::own(
        Advice,
        "probe/success-has-content",
        "A tool that is asked for a record returns something",
        "the handler returns nothing on this path: return the record, or say that there is nothing to show",
    ),
    &Rule::own(
        Should,
        "probe/listed-is-usable",
        "A listed tool can be called as its schema says",
        "the list and the handlers have drifted apart: correct the name or the `inputSchema`",
    ),
    &Rule::own(
        Should,
        "probe/created-is-readable",
        "What a tool has created can be read",
        "check that the write is committed, and that both tools spell the key in the same way and with the same type",
    ),
    &Rule::own(
        Should,
        "probe/write-reads-back",
        "What a tool has stored or updated reads back",
        "check that the change is saved and any cache is cleared, and that text is read and written as UTF-8",
    ),
    &Rule::own(
        Should,
        "probe/write-leaves-the-rest",
        "A write changes no other record, and no field that it was not given",
        "look for an update without a condition, an id that is used twice, or a record that is replaced where it should be merged",
    ),
    &Rule::own(
        Should,
        "probe/refused-write-changes-nothing",
        "A write that is refused is not stored",
        "validate before writing, or roll back: a model will try again, and write twice",
    ),
    &Rule::own(
        Should,
        "probe/deleted-is-gone",
        "What a tool has deleted can no longer be read, and the rest still can",
        "check that the delete finds the right record and is saved, and that it clears any cache or index",
    ),
    &Rule::own(
        Should,
        "probe/missing-record-refused",
        "A write to a record that is not there does not pass for one that was done",
        "check how many records matched, and return `isError` if none did: a model with a wrong id takes its change for saved",
    ),
    &Rule::own(
        Should,
        "probe/path-stays-inside",
        "A name that becomes part of a file's path cannot lead out of the tool's folder",
        "resolve the path and refuse it unless it is inside the folder, or text from a model can write anywhere",
    ),
    &Rule::own(
        Should,
        "probe/limit-is-applied",
        "A limit bounds the number of results",
        "the argument is ignored, or the slice is off by one",
    ),
    &Rule::own(
        Should,
        "probe/filter-is-applied",
        "A filter leaves out what does not match",
        "the argument is declared, but never reaches the query",
    ),
    &Rule::own(
        Should,
        "probe/sort-is-applied",
        "A list is in the order that was asked for",
        "the argument is declared, but never reaches the query",
    ),
    &Rule::own(
        Should,
        "probe/pages-join",
        "The pages of a list join to the whole",
        "the offset, the page or the cursor is ignored, or is off by one",
    ),
    &Rule::own(
        Should,
        "probe/total-counts",
        "A total is no less than the number of results beside it",
        "count with the same condition as the list",
    ),
    &Rule::own(
        Should,
        "probe/sql-stays-intact",
        "A tool that runs SQL takes any query that only reads, and gives its values unchanged",
        "let the database parse the query, and use its read-only mode in place of a search for keywords; give large integers as text, and round nothing",
    ),
    &Rule::own(
        Advice,
        "probe/argument-has-effect",
        "The values of an argument do not all give the same result",
        "check that the handler reads the argument, and passes it on",
    ),
    &Rule::own(
        Should,
        "probe/does-not-block",
        "The server answers other requests while a slow tool runs",
        "the handler blocks the event loop, so pings, cancellations and other calls wait: await the work, or move it to a thread",
    ),
    &Rule::own(
        Must,
        "probe/silent-after-cancel",
        "A cancelled call is not answered",
        "stop the handler and send nothing more for the request, not even an error; if your SDK sends this reply, update it",
    )
    .citing("cancellation/stop-and-stay-silent"),
    &Rule::own(
        Should,
        "probe/works-after-cancel",
        "A tool still works after one of its calls was cancelled",
        "the cancelled handler left a lock held or a flag set: release it in a `finally`",
    ),
    &Rule::own(
        Should,
        "probe/read-only-hint",
        "A tool that declares readOnlyHint changes nothing",
        "hosts call such a tool without asking the user: remove the write, or the hint",
    ),
    &Rule::own(
        Should,
        "probe/idempotent-hint",
        "A second call of a tool that declares idempotentHint changes nothing more",
        "hosts may repeat such a call: make the repeat do nothing, or remove the hint",
    ),
    &Rule::own(
        Must,
        "probe/concurrent-calls-answered",
        "Calls that overlap are all answered",
        "look for a deadlock, or for a request or reply that is kept in a variable which all calls share",
    )
    .citing("jsonrpc/answer-every-request"),
    &Rule::own(
        Should,
        "probe/concurrent-writes-kept",
        "Calls that overlap lose no write",
        "the handler reads, waits and then writes back what it read: hold a lock, or use a transaction",
    ),
    &Rule::own(
        Should,
        "probe/concurrent-results-apart",
        "Calls that overlap each get their own result",
        "the handler keeps its state in a variable or a file that all calls share: keep it local",
    ),
    &Rule::own(
        Should,
        "probe/no-resource-leak",
        "Repeating a read does not make memory or open files grow without end",
        "close what the handler opens, and bound any list or cache that it adds to",
    ),
    &Rule::own(
        Should,
        "probe/rests-when-idle",
        "An idle server uses next to no processor time",
        "a loop polls without waiting: block on the input, or sleep between polls",
    ),
    &SURVIVES_RESTART,
    &Rule::own(
        Should,
        "upstream/failure-sets-is-error",
        "A tool whose every request to its API failed reports an error",
        "check the response's status, and raise or return `\"isError\": true`: a model takes an empty list or a message in a success for the truth",
    )
    .citing("tools/execution-error-in-result"),
    &Rule::own(
        Should,
        "upstream/argument-escaped",
        "An argument cannot change the shape of the URL that a tool requests",
        "escape it with `encodeURIComponent` or `quote(value, safe='')`, or a model's text can reach other endpoints with the server's key",
    ),
    &Rule::own(
        Should,
        "upstream/retries-bounded",
        "A tool gives up a request that keeps failing",
        "stop after a few tries, and report the failure with `isError`",
    ),
    &TIMES_OUT,
    &REACHED,
];

/// Whether `--skip` holds for this rule although it was asked for. A missing tool is always reported.
pub(crate) fn can_be_skipped(rule: &Rule) -> bool {
    rule.id != LISTED.id && RULES.iter().any(|own| own.id == rule.id)
}

#[cfg(all(test, feature = "probe"))]
#[test]
fn the_table_has_just_the_checks_that_are_made() {
    let mut made = [mcp_conform_probe::checks::ALL, &[LISTED.id, REACHED.id]].concat();
    let mut known: Vec<&str> = RULES.iter().map(|rule| rule.id).collect();
    made.sort_unstable();
    known.sort_unstable();
    assert_eq!(made, known);
}
