//! The opening of a first launch, which finds out whether the server speaks a revision.

use std::time::Duration;

use serde_json::{Value, json};

use crate::clock::Stopwatch;
use crate::protocol::{Era, Revision, meta};
use crate::run_log::{FailedOpening, OpenFailure, Violation};
use crate::session::{Exchange, Message, Session, WaitError};
use crate::settings::{Mode, RevisionChoice, Settings};
use crate::steps::{Context, Server};
use crate::{json, text};

/// How long a server that has refused discovery gets to answer a second one.
const SECOND_DISCOVERY_TIMEOUT: Duration = Duration::from_secs(2);

/// A revision to try.
#[derive(Clone, Copy, Debug)]
pub(super) struct RevisionAttempt {
    pub revision: Revision,
    /// Whether an older revision of its era will do.
    pub or_older: bool,
    /// Whether silence only means that the server does not speak it.
    pub may_be_ignored: bool,
    /// How long the server gets to start and answer.
    pub time_limit: Duration,
}

impl RevisionAttempt {
    pub(super) fn exactly(revision: Revision, settings: &Settings) -> Self {
        Self {
            revision,
            or_older: false,
            may_be_ignored: false,
            time_limit: settings.startup_timeout,
        }
    }

    /// For whichever revision of the handshake era the server speaks.
    pub(super) fn any_legacy(settings: &Settings) -> Self {
        Self {
            or_older: true,
            ..Self::exactly(Era::Legacy.newest(), settings)
        }
    }

    /// Those that the user has chosen, in the order in which they are tried.
    pub(super) fn all(settings: &Settings) -> Vec<Self> {
        let choice = &settings.revisions;
        let revisions: Vec<Revision> = match choice {
            RevisionChoice::Newest => vec![Era::Legacy.newest(), Era::Modern.newest()],
            RevisionChoice::All => {
                let legacy = Era::Legacy.revisions().iter().rev();
                legacy.chain(Era::Modern.revisions().iter()).collect()
            }
            RevisionChoice::Named(named) => Revision::ALL
                .into_iter()
                .filter(|revision| named.contains(revision))
                .collect(),
        };
        let attempt = |revision: Revision| Self {
            or_older: *choice == RevisionChoice::Newest,
            may_be_ignored: revision.is_modern() && !matches!(choice, RevisionChoice::Named(_)),
            ..Self::exactly(revision, settings)
        };
        revisions.into_iter().map(attempt).collect()
    }
}

/// Why an opening failed, as a cause and in words.
type Failure = (OpenFailure, Box<Violation>);

/// As [`negotiate`], but a server that does not open is stopped, and all that it has shown is in the failure.
pub(super) async fn open_or_retire(
    context: &Context<'_>,
    server: &Server,
    attempt: RevisionAttempt,
) -> Result<Revision, FailedOpening> {
    match negotiate(context, &server.session, attempt).await {
        Ok(revision) => Ok(revision),
        Err((cause, violation)) => Err(FailedOpening {
            revision: attempt.revision,
            cause,
            observations: context.retire(server).await,
            violation: Violation {
                stderr: server.session.stderr_lines(),
                ..*violation
            },
        }),
    }
}

/// After a refusal, offers what else may be spoken on the same process. The first refusal is the one reported.
pub(super) async fn negotiate(
    context: &Context<'_>,
    session: &Session,
    attempt: RevisionAttempt,
) -> Result<Revision, Failure> {
    let timeout = context.settings.timeout;
    let started = Stopwatch::start();
    let exchange = session.request_opening(&Value::Null);
    let mut time_limit = attempt.time_limit;
    if attempt.may_be_ignored {
        time_limit = time_limit.min(context.first_reply_timeout(timeout));
    }
    let reply = match session.reply(&exchange, time_limit).await {
        Ok(reply) => reply,
        Err(error) => return Err(no_reply(session, attempt, &exchange, error).await),
    };
    let startup = started.elapsed();
    let mut outcome = accept(session, attempt, &exchange, &reply);
    for revision in fallbacks(attempt, &reply, context.settings.mode) {
        session.switch_to(revision);
        let exchange = session.request_opening(&Value::Null);
        let Ok(reply) = session.reply(&exchange, timeout).await else {
            break;
        };
        let fallback = RevisionAttempt {
            revision,
            ..attempt
        };
        if let Ok(revision) = accept(session, fallback, &exchange, &reply) {
            outcome = Ok(revision);
            break;
        }
    }
    if let Err((how @ (OpenFailure::Unsupported | OpenFailure::Refused), violation)) = &mut outcome
        && attempt.may_be_ignored
        && attempt.revision.is_modern()
        && claims_anyway(session, attempt.revision, &reply, timeout).await
    {
        *how = OpenFailure::Unusable;
        violation.message += ", although the server names that revision as supported";
    }
    if outcome.is_ok() {
        let quickest = |known: Option<Duration>| Some(known.unwrap_or(startup).min(startup));
        context.startup.update(quickest);
    }
    outcome
}

/// Whether a server that has refused discovery is of the stateless era all the same.
async fn claims_anyway(
    session: &Session,
    revision: Revision,
    refusal: &Message,
    timeout: Duration,
) -> bool {
    let is_about_the_version = refusal.error().is_some_and(|error| error["code"] == -32022)
        || refusal
            .result()
            .is_some_and(|result| result["supportedVersions"].is_array());
    if is_about_the_version {
        return false;
    }
    let unknown = json!({"_meta": {meta::PROTOCOL_VERSION: "1900-01-01"}});
    let exchange = session.request_opening(&unknown);
    let time_limit = timeout.min(SECOND_DISCOVERY_TIMEOUT);
    let reply = session.reply(&exchange, time_limit).await.ok();
    exchange.release();
    let Some(error) = reply.as_deref().and_then(Message::error) else {
        return false;
    };
    let supported = json::elements(&error["data"]["supported"]);
    error["code"] == -32022 && supported.contains(&revision.as_str().into())
}

/// What to offer next, if `reply` is a refusal.
fn fallbacks(attempt: RevisionAttempt, reply: &Message, mode: Mode) -> Vec<Revision> {
    let Some(error) = reply.error() else {
        return Vec::new();
    };
    if !attempt.or_older || attempt.revision.is_modern() {
        return Vec::new();
    }
    let mut revisions = Vec::new();
    // A server that does not know `initialize` knows it in no revision.
    if error["code"] != -32601 {
        let listed = error["data"]["supported"].as_array();
        let may_be_spoken = |revision: &Revision| {
            *revision < attempt.revision
                && listed.is_none_or(|names| names.contains(&revision.as_str().into()))
        };
        revisions.extend(Era::Legacy.revisions().iter().rev().filter(may_be_spoken));
    }
    if mode.is_one_launch() {
        revisions.push(Era::Modern.newest());
    }
    revisions
}

async fn no_reply(
    session: &Session,
    attempt: RevisionAttempt,
    exchange: &Exchange,
    error: WaitError,
) -> Failure {
    // Silence would drop a whole revision from the run, so a slow server must not pass for one that ignores
    // the request. Once its input is closed, the first still answers and the second exits.
    if let WaitError::Timeout(waited) = error
        && attempt.may_be_ignored
    {
        let rest = attempt.time_limit.saturating_sub(waited);
        session.reply_after_eof(exchange, rest).await;
        let reply = exchange.reply();
        if reply.is_some_and(|reply| reply.result().is_some()) {
            let (method, waited) = (&exchange.request.method, text::duration(waited));
            let message = format!("timeout: {method} was answered, but not within {waited}");
            let violation = Violation {
                frames: exchange.frames(),
                ..Violation::new("opening", message)
            };
            let hint = "flush stdout after every message. If it is only slow, raise `--timeout`";
            return (OpenFailure::Unusable, Box::new(violation.hint(hint)));
        }
    }
    let no_reply = session.abort_and_diagnose(exchange, error).await;
    let cause = match (no_reply.failed_rule(), error) {
        (Some(rule), _) => OpenFailure::Unreadable {
            rule: rule.id.to_owned(),
        },
        (None, WaitError::Timeout(_)) => OpenFailure::Silent,
        (None, WaitError::Gone) => OpenFailure::Exited,
        (None, WaitError::Unreadable(_) | WaitError::Rejected) => OpenFailure::Unusable,
    };
    (cause, Box::new(no_reply.violation("opening")))
}

/// The revision that a reply opens. A malformed result opens the offered one, so that the rules can say what is wrong with it.
fn accept(
    session: &Session,
    attempt: RevisionAttempt,
    exchange: &Exchange,
    reply: &Message,
) -> Result<Revision, Failure> {
    let offered = attempt.revision;
    let failure = |(cause, what): (OpenFailure, String)| {
        let message = format!("{} for {offered} {what}", exchange.request.method);
        let violation = Violation {
            frames: exchange.frames(),
            ..Violation::new("opening", message)
        };
        (cause, Box::new(violation))
    };
    if let Some(error) = reply.error() {
        let what = format!("was refused with {}", json::brief(error));
        return Err(failure((kind_of_refusal(error, offered), what)));
    }
    let result = reply.result().unwrap_or(&Value::Null);
    if offered.is_modern() {
        return match why_not_discovered(result, offered) {
            Some(what) => Err(failure((OpenFailure::Unsupported, what))),
            None => Ok(offered),
        };
    }
    let revision = agreed_revision(result, attempt).map_err(failure)?;
    session.switch_to(revision);
    session.finish_opening();
    Ok(revision)
}

fn kind_of_refusal(error: &Value, offered: Revision) -> OpenFailure {
    match error["code"].as_i64() {
        // The server knows the revision, but wants headers or capabilities that it may not ask for here.
        Some(-32020 | -32021) if offered.is_modern() => OpenFailure::Unusable,
        Some(-32603) => OpenFailure::InternalError,
        // These say "not this method" or "not this version", rather than "not now".
        Some(-32600 | -32601 | -32602 | -32022) => OpenFailure::Unsupported,
        _ => OpenFailure::Refused,
    }
}

fn why_not_discovered(result: &Value, offered: Revision) -> Option<String> {
    // A lax server of the handshake era gives some result for any method.
    let members = ["supportedVersions", "resultType", "ttlMs", "cacheScope"];
    if members.iter().all(|member| result.get(member).is_none()) {
        let result = json::brief(result);
        return Some(format!("got a result that is no discovery: {result}"));
    }
    let names = json::elements(&result["supportedVersions"]);
    let names: Vec<&str> = names.iter().filter_map(Value::as_str).collect();
    if names.is_empty() || names.contains(&offered.as_str()) {
        return None;
    }
    Some(format!("lists only {}", text::some_of(&names, 5)))
}

/// The revision that the result of `initialize` names, if that will do.
fn agreed_revision(
    result: &Value,
    attempt: RevisionAttempt,
) -> Result<Revision, (OpenFailure, String)> {
    let Some(name) = result["protocolVersion"].as_str() else {
        return Ok(attempt.revision);
    };
    let known = name.parse::<Revision>().ok();
    let Some(revision) = known.filter(|revision| !revision.is_modern()) else {
        let name = json::brief(&name.into());
        let what = format!("was answered with the version {name}, which no handshake has");
        return Err((OpenFailure::Unusable, what));
    };
    if revision != attempt.revision && !attempt.or_older {
        let what = format!("was countered with {name}");
        return Err((OpenFailure::Countered { revision }, what));
    }
    Ok(revision)
}
