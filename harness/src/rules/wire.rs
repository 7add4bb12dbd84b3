//! The rules on framing and on ids. `framing`, `ids` and `paging` judge them.

use super::Rule;
use crate::protocol::{Level, Revision, Revisions};

rules! {
    STDOUT_ONLY_MESSAGES = Rule::specified(
        "stdio/stdout-only-messages",
        "Only MCP messages are written to stdout",
        "send logs and banners to stderr, including those of libraries and child processes",
    );
    ONE_MESSAGE_PER_LINE = Rule::specified(
        "stdio/one-message-per-line",
        "Each message is one line, ended by a newline",
        "serialise without indentation, and write the message and its newline together, under one lock",
    );
    UTF8 = Rule::specified("jsonrpc/utf8", "Messages are UTF-8", UTF8_HINT);
    // The first revision names no encoding, but a client cannot read any other.
    UTF8_IMPLIED = Rule::own(
        Level::Advice,
        "jsonrpc/utf8-implied",
        "Messages are UTF-8",
        UTF8_HINT,
    ).in_revisions(Revisions::only(Revision::V2024_11_05));
    RESPONSE_ID = Rule::specified(
        "jsonrpc/response-id-matches",
        "A result repeats its request's id, in value and in type",
        "copy the id as it came: do not parse it, convert it or treat 0 and \"\" as missing",
    );
    ERROR_ID = Rule::specified(
        "jsonrpc/error-id-matches",
        "An error repeats its request's id, in value and in type",
        "pass the request's id to the error path too; null is only for input whose id cannot be read",
    );
    NO_REPLY_TO_NOTIFICATION = Rule::specified(
        "jsonrpc/no-reply-to-notification",
        "A notification is never answered",
        "a message without an id is a notification: write nothing for it, even when its method is unknown",
    );
    ONE_RESPONSE = Rule::specified(
        "jsonrpc/one-response-per-request",
        "Each response answers a request that is still open",
        "reply once, with the request's own id: look for a handler that falls through to a second reply, or an id that gets rounded",
    );
    ECHO_VERSION = Rule::specified(
        "lifecycle/echo-supported-version",
        "A version that the server supports is echoed when it is offered",
        "reply with the offered version if it is supported, and otherwise with the newest that is",
    );
    STABLE_CURSORS = Rule::specified(
        "pagination/stable-cursors",
        "Following a list's cursors leads to its end",
        "leave `nextCursor` out of the last page; an empty string is a cursor too, and clients will loop on it",
    );
    WHOLE_CHARACTERS = Rule::own(
        Level::Advice,
        "encoding/no-lone-surrogates",
        "Strings hold no half of a surrogate pair",
        "text was probably cut in the middle of an emoji; cut by code point, as strict JSON parsers refuse this",
    );
    MESSAGE_LIMITS = Rule::own(
        Level::Advice,
        "limits/message",
        "Messages stay within the size and depth that clients read",
        "send less in one message; if this is intended, raise `--max-message` or `--max-depth`",
    );
    LIST_LIMITS = Rule::own(
        Level::Advice,
        "limits/list",
        "A list ends within the harness's limits",
        "check that the last page has no `nextCursor`; if the list is that long, raise the limit that is named",
    );
    NO_FLOOD = Rule::own(
        Level::Advice,
        "limits/unasked-messages",
        "The server does not flood the client with notifications",
        "look for a loop or a timer that notifies without pause",
    ).racy();
}

const UTF8_HINT: &str =
    "write stdout as UTF-8 whatever the locale, and never cut a string inside a character";
