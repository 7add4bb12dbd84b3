//! The step that makes a plain HTTP request. The wire rules do not see it.

use std::time::Duration;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde_json::{Map, Value, json};

use super::Server;
use super::scope::{Flow, Halt, Scope};
use super::servers::Servers;
use crate::case::{HttpStep, Reading};
use crate::clock::Stopwatch;
use crate::rules::Violation;
use crate::rules::http::SERVES_THE_RUN;
use crate::run_log::{Direction, Frame};
use crate::text;
use crate::transport::TestToken;
use crate::transport::http::{
    Body, Client, Failure, Head, JSON, Piece, Request, SESSION_HEADER, Url, set_header,
};

/// How long a stream is read that no reply will end.
const GLANCE: Duration = Duration::from_millis(100);

const MAX_EVENTS: usize = 1000;

/// A response, as far as it has been read.
struct Response {
    head: Head,
    body: Value,
    events: Vec<Value>,
    reply: Option<Value>,
    ended: bool,
}

/// `client` sends what is for none of the `servers`.
pub(super) async fn run(
    step: &HttpStep,
    servers: &Servers<'_>,
    client: &Client,
    scope: &mut Scope<'_>,
) -> Flow {
    let server = step.on.as_ref().map(|on| servers.running(on)).transpose()?;
    let (server, time_limit) = (server.as_deref(), scope.step.timeout);
    let mut request = build_request(step, server, scope).await?;
    if let Some((kind, server)) = step.token.zip(server) {
        misuse_token(server, kind, &mut request, time_limit).await?;
    }
    let session = server.map(|server| &server.session);
    let is_entitled = step.credentials && step.token.is_none();
    let (url, id) = (request.url.clone(), request_id(&request.body));
    let subject = format!("{} {}", request.method, url.path());
    let session_id = request.headers.get(SESSION_HEADER).cloned();
    let is_off_session = session.is_some_and(|it| it.excludes(session_id.as_ref()));
    let mut frames = vec![sent_frame(&request)];
    let fail = |scope: &mut Scope<'_>, problem: String, frames| {
        let violation = scope.violation(&subject, format!("{subject}: {problem}"));
        scope.report(Violation {
            frames,
            ..violation
        })
    };

    let endpoint = session.and_then(|session| session.endpoint());
    let send = async |request| match &endpoint {
        Some(endpoint) if is_entitled => endpoint.send(request).await,
        Some(endpoint) => endpoint.client.send(request).await,
        None => client.send(request).await,
    };
    let mut response = match fetch(send, request, step.read, time_limit).await {
        Ok(response) => response,
        Err(problem) => return fail(scope, problem, frames),
    };
    let head = &response.head;
    // Over HTTP+SSE the reply comes on the session's stream.
    if let (Some(session), Some(id)) = (session, id)
        && session.post_url().is_some()
        && head.is_success()
        && step.read != Some(Reading::Briefly)
    {
        response.reply = session.step_reply(&id, time_limit).await;
    }
    let shown = response.reply.as_ref().unwrap_or(&response.body);
    frames.push(Frame::new(Direction::Received, &format!("{head} {shown}")));

    // A 401 without a challenge may be how the server refuses the session, which is what the case tests.
    let is_about_session = is_off_session && head.may_disown_session();
    let is_turned_away =
        head.status == 429 || (head.status == 401 && is_entitled && !is_about_session);
    if is_turned_away
        && scope.is_built_in()
        && let Some(session) = session
    {
        let mut violation =
            Violation::new("POST", format!("{subject} was turned away with {head}"));
        violation.frames = frames;
        session.record(&SERVES_THE_RUN, Some(violation));
        return Err(Halt::blocked_by(&SERVES_THE_RUN));
    }
    if let Some(expect) = &step.expect {
        let view = response.view(&url, session_id.is_some());
        return scope.expect(&subject, &view, expect, |it| it.frames = frames);
    }
    if !head.is_success() {
        let problem = format!("expected a status of 2xx, got {head}");
        return fail(scope, problem, frames);
    }
    scope.note_judged();
    Ok(())
}

async fn build_request(
    step: &HttpStep,
    server: Option<&Server>,
    scope: &Scope<'_>,
) -> Flow<Request> {
    let (address, body) = (scope.text(&step.url)?, scope.render(step.body.as_ref())?);
    let method = match &step.method {
        Some(method) => scope.text(method)?,
        None if body.is_some() => "POST".to_owned(),
        None => "GET".to_owned(),
    };
    let message = body.as_ref().unwrap_or(&Value::Null);
    let (url, mut headers) = if let Some((server, name)) = server.zip(step.on.as_ref()) {
        let (url, session) = (aim(server, &address).await?, &server.session);
        let headers = session
            .lend_headers(&method, message, step.credentials, scope.step.timeout)
            .await
            .map_err(|_| format!("`{name}` has stopped answering"))?;
        let is_message = address.is_empty() && method != "GET";
        let post_url = session.post_url().filter(|_| is_message);
        (post_url.unwrap_or(url), headers)
    } else {
        let url = Url::parse(&address).map_err(|why| format!("bad URL: {why}"))?;
        (url, HeaderMap::new())
    };
    let calls_a_tool = message["method"] == "tools/call";
    let body = match body {
        None => Vec::new(),
        Some(Value::String(text)) => text.into_bytes(),
        Some(value) => {
            set_header(&mut headers, "content-type", JSON).map_err(str::to_owned)?;
            value.to_string().into_bytes()
        }
    };
    if let Some(Value::Object(own)) = scope.render(step.headers.as_ref())? {
        for (name, value) in own {
            let text = match value {
                Value::Null => {
                    headers.remove(name);
                    continue;
                }
                Value::String(text) => text,
                other => other.to_string(),
            };
            set_header(&mut headers, &name, &text)
                .map_err(|why| format!("the header `{name}` {why}"))?;
        }
    }
    Ok(Request {
        is_repeatable: method == "GET" || (scope.is_built_in() && !calls_a_tool),
        // A user's step may be there to see the 429.
        obeys_retry_after: scope.is_built_in(),
        lower_case: step.lower_case,
        // A request to the server's own URL goes where its session's requests go.
        follows_redirects: server.is_some() && address.is_empty(),
        ..Request::new(&method, &url, headers, body)
    })
}

/// The URL of a step that carries a server's headers, which never go to another origin.
async fn aim(server: &Server, address: &str) -> Flow<Url> {
    let Some(endpoint) = server.session.endpoint() else {
        return Err(Halt::not_applicable("it is not for stdio"));
    };
    endpoint.ready().await.map_err(|why| why.to_string())?;
    let url = endpoint.resolve(address);
    url.ok_or_else(|| Halt::not_applicable("it leads away from the target's origin"))
}

fn request_id(body: &[u8]) -> Option<Value> {
    let message: Value = serde_json::from_slice(body).ok()?;
    message.get("method").and(message.get("id")).cloned()
}

/// Puts a token of the login where the valid one was, or skips the case if there is none of that kind.
async fn misuse_token(
    server: &Server,
    kind: TestToken,
    request: &mut Request,
    time_limit: Duration,
) -> Flow {
    let endpoint = server.session.endpoint();
    let Some(login) = endpoint.as_ref().and_then(|it| it.login.get()) else {
        let why = "it needs a token from a login; see `--oauth`";
        return Err(Halt::not_applicable(why));
    };
    let token = login.test_token(kind, time_limit).await;
    let token = token.map_err(Halt::not_applicable)?;
    request.headers.remove(AUTHORIZATION);
    match kind {
        TestToken::InQuery => request.url.add_to_query("access_token", &token),
        _ => set_header(
            &mut request.headers,
            "authorization",
            &format!("Bearer {token}"),
        )
        .map_err(|why| format!("the token {why}"))?,
    }
    Ok(())
}

/// Shows only the headers that can hold no secret.
fn sent_frame(request: &Request) -> Frame {
    let shown = request.headers.iter().filter_map(|(name, value)| {
        let (name, value) = (name.as_str(), String::from_utf8_lossy(value.as_bytes()));
        let is_plain = name == "origin"
            || name.starts_with("access-control-")
            || name.starts_with("mcp-") && name != SESSION_HEADER;
        is_plain.then(|| format!(" [{name}: {value}]"))
    });
    let text = format!(
        "{} {}{} {}",
        request.method,
        request.url.path(),
        shown.collect::<String>(),
        String::from_utf8_lossy(&request.body)
    );
    Frame::new(Direction::Sent, text.trim_end())
}

async fn fetch(
    send: impl AsyncFn(Request) -> Result<(Head, Body), Failure>,
    request: Request,
    read: Option<Reading>,
    time_limit: Duration,
) -> Result<Response, String> {
    let (mut stopwatch, mut limit) = (Stopwatch::start(), time_limit);
    let is_post = request.method == "POST";
    let read = read.unwrap_or(if is_post {
        Reading::ToReply
    } else {
        Reading::Briefly
    });
    let awaits_reply = is_post && read != Reading::Briefly;
    let timed_out = || {
        format!(
            "timeout: not answered within {}",
            text::duration(time_limit)
        )
    };
    let (head, mut body) = stopwatch
        .limit(limit, send(request))
        .await
        .ok_or_else(timed_out)?
        .map_err(|failure| failure.to_string())?;
    let is_stream = head.is_event_stream();
    if is_stream && read == Reading::Briefly {
        (stopwatch, limit) = (Stopwatch::start(), GLANCE);
    }
    let mut response = Response {
        head,
        body: "".into(),
        events: Vec::new(),
        reply: None,
        ended: false,
    };
    while !response.ended && response.events.len() < MAX_EVENTS {
        match stopwatch.limit(limit, body.next()).await {
            Some(Ok(Some(piece))) => response.add(piece),
            Some(Ok(None)) => response.ended = true,
            Some(Err(Failure::Broken(_))) if is_stream => response.ended = true,
            Some(Err(failure)) => return Err(failure.to_string()),
            None if is_stream && (!awaits_reply || response.reply.is_some()) => break,
            None => return Err(timed_out()),
        }
        if is_stream && read == Reading::ToReply && response.reply.is_some() {
            break;
        }
    }
    Ok(response)
}

impl Response {
    fn add(&mut self, piece: Piece) {
        let read = |bytes: &[u8]| {
            let text = crate::text::from_bytes(bytes);
            crate::json::parse(&text, crate::json::USUAL_DEPTH).unwrap_or_else(|_| text.into())
        };
        let value: Value = match piece {
            Piece::Whole(bytes) => {
                self.body = read(&bytes);
                self.body.clone()
            }
            Piece::Event(event) => {
                let data = read(event.data.as_deref().unwrap_or_default());
                self.events
                    .push(json!({"event": event.name, "id": event.id, "data": data}));
                data
            }
        };
        let is_reply = value.get("result").or(value.get("error")).is_some();
        if is_reply && value.get("jsonrpc").is_some() && self.reply.is_none() {
            self.reply = Some(value);
        }
    }

    /// What `expect` is matched with.
    fn view(self, url: &Url, has_session: bool) -> Value {
        let headers = self.head.headers.keys();
        let headers: Map<_, _> = headers
            .map(|name| (name.to_string(), self.head.header(name.as_str()).into()))
            .collect();
        // The stateless era gives an error status to params that the method's own handler has refused.
        let has_bad_params = matches!(self.head.status, 400 | 404)
            && self
                .reply
                .as_ref()
                .is_some_and(|reply| reply["error"]["code"] == -32602);
        json!({
            "status": self.head.status,
            "served": self.head.is_success() || has_bad_params,
            "headers": headers,
            "body": self.body,
            "events": self.events,
            "reply": self.reply,
            "ended": self.ended,
            "challenge": Value::from_iter(["resource_metadata", "scope", "error"].map(|name| (name, self.head.challenge(name)))),
            "url": {"path": url.path(), "trimmed": url.path().trim_end_matches('/'), "loopback": self.head.is_from_loopback},
            "session": has_session,
        })
    }
}
