//! What a hub answers on each path.

use std::{io, process, sync::Arc};

use http_body_util::BodyExt;
use hyper::{Method, Request, StatusCode, body::Incoming, header};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{
    io::{AsyncWriteExt, BufReader},
    sync::{mpsc, watch},
};

use super::{
    activity::{Activity, Busy},
    identity::Identity,
    lines::{LINE_PROTOCOL, Lines, whole_line},
};
use crate::{
    oauth::Protection,
    palace::{self, Palace},
    protocol::{Frame, NAME, Outgoing, Server, Session},
    store::BackendKind,
    transport::http::{
        Endpoint, Guard,
        reply::{self, Refusal, Reply},
    },
    util::raised,
};

pub struct Routes {
    palace: Arc<Palace>,
    server: Arc<Server>,
    endpoint: Endpoint,
    guard: Guard,
    url: String,
    backend: BackendKind,
    proxies: Activity,
    /// All but health checks, so that watching a hub does not keep it alive.
    pub activity: Activity,
    pub stopping: watch::Sender<bool>,
}

impl Routes {
    pub fn new(
        palace: Arc<Palace>,
        server: Arc<Server>,
        guard: Guard,
        url: String,
        backend: BackendKind,
    ) -> Self {
        let endpoint = Endpoint::new(server.clone());
        let (proxies, activity, stopping) = Default::default();
        Self {
            palace,
            server,
            endpoint,
            guard,
            url,
            backend,
            proxies,
            activity,
            stopping,
        }
    }

    /// Takes on no more work, and ends the streams that would never end of themselves.
    pub fn stop(&self) {
        self.stopping.send_replace(true);
        self.endpoint.close();
    }

    pub async fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
        is_another_user: bool,
    ) -> Reply {
        self.route(request, is_another_user)
            .await
            .unwrap_or_else(Refusal::into_reply)
    }

    async fn route(
        self: Arc<Self>,
        request: Request<Incoming>,
        is_another_user: bool,
    ) -> Result<Reply, Refusal> {
        let path = request.uri().path().trim_end_matches('/');
        self.guard.check_source(request.headers())?;
        if !(path == "/healthz" && self.guard.local) {
            self.guard
                .check_access(request.headers(), is_another_user)?;
        }
        if let Some(oauth) = &self.guard.oauth {
            if Protection::serves(path) {
                return Ok(oauth.handle(request).await);
            }
            // The hub's own commands come from its user, who could log in at will.
            if !["/healthz", "/stop", "/attach", "/mine"].contains(&path)
                && let Some(challenge) = oauth.challenge(request.headers())
            {
                return Ok(challenge);
            }
        }
        match path {
            "/healthz" => Ok(reply::json(
                StatusCode::OK,
                json!(self.identity()).to_string(),
            )),
            "/stop" if request.method() == Method::POST => {
                self.stop();
                Ok(reply::empty(StatusCode::ACCEPTED))
            }
            "/stop" => Ok(reply::method_not_allowed("POST")),
            _ if *self.stopping.borrow() => Err(Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "The hub is stopping",
            )),
            "/mcp" => {
                let busy = self.activity.begin();
                let reply = self.endpoint.handle(request).await?;
                // The body owns the mark, so that an open stream counts as activity.
                let holding = move |never| {
                    let _ = &busy;
                    never
                };
                Ok(reply.map(|body| body.map_err(holding).boxed()))
            }
            "/attach" => {
                let attached = self.proxies.begin();
                self.upgrade(request, |routes, lines| routes.serve_proxy(lines, attached))
            }
            "/mine" => self.upgrade(request, Self::serve_mine),
            _ => Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "No such path; MCP is served at /mcp",
            )),
        }
    }

    fn identity(&self) -> Identity {
        let palace = &self.palace;
        Identity {
            name: NAME.into(),
            version: palace.version.clone(),
            pid: process::id(),
            url: self.url.clone(),
            palace: palace.folder.to_string_lossy().into_owned(),
            backend: self.backend,
            collection: palace.collection.clone(),
            read_only: palace.read_only,
            proxies: self.proxies.count(),
            mining: palace.mining(),
            stopping: *self.stopping.borrow(),
        }
    }

    fn upgrade<F>(
        self: Arc<Self>,
        request: Request<Incoming>,
        serve: impl FnOnce(Arc<Self>, Lines) -> F + Send + 'static,
    ) -> Result<Reply, Refusal>
    where
        F: Future<Output = io::Result<()>> + Send,
    {
        if request
            .headers()
            .get(header::UPGRADE)
            .is_none_or(|protocol| protocol != LINE_PROTOCOL)
        {
            return Err(Refusal::new(
                StatusCode::UPGRADE_REQUIRED,
                &format!("This path needs Upgrade: {LINE_PROTOCOL}"),
            ));
        }
        let busy = self.activity.begin();
        tokio::spawn(async move {
            if let Ok(upgraded) = hyper::upgrade::on(request).await {
                // A peer that has gone needs no answer, and a proxy sends again what it missed.
                let _ = serve(self, TokioIo::new(upgraded)).await;
            }
            drop(busy);
        });
        let reply = reply::with_header(
            reply::empty(StatusCode::SWITCHING_PROTOCOLS),
            "connection",
            "upgrade",
        );
        Ok(reply::with_header(reply, "upgrade", LINE_PROTOCOL))
    }

    /// The stdio transport over a socket, with a delivery key and a space in front of each of the client's lines.
    async fn serve_proxy(self: Arc<Self>, lines: Lines, attached: Busy) -> io::Result<()> {
        let (reader, mut writer) = tokio::io::split(lines);
        let (out, mut outgoing) = mpsc::unbounded_channel::<Outgoing>();
        let session = Session::new(self.server.clone(), Some(out.clone()));
        let receive = async move {
            let mut reader = BufReader::new(reader);
            loop {
                tokio::select! {
                    biased;
                    // Subscriptions are left unanswered, so that the proxy takes them to the next hub.
                    () = raised(&self.stopping) => break session.cancel_where(|request| request.method == "subscriptions/listen"),
                    line = whole_line(&mut reader) => {
                        let Some(line) = line else { break };
                        let (key, frame) = line.split_at(line.iter().position(|byte| *byte == b' ').map_or(0, |space| space + 1));
                        session.receive(Frame::parse(frame), out.clone(), Some(&String::from_utf8_lossy(key)));
                    }
                }
                tokio::task::yield_now().await;
            }
            session.close();
        };
        let send = async {
            while let Some(message) = outgoing.recv().await {
                if let Some(json) = message.into_json() {
                    writer.write_all((json + "\n").as_bytes()).await?;
                }
            }
            drop(attached);
            writer.shutdown().await
        };
        tokio::join!(receive, send).1
    }

    /// Takes a line with the place, then a line for each paragraph, and answers with one line.
    async fn serve_mine(self: Arc<Self>, lines: Lines) -> io::Result<()> {
        let (reader, mut writer) = tokio::io::split(lines);
        let mut reader = BufReader::new(reader);
        let place = serde_json::from_slice(&whole_line(&mut reader).await.unwrap_or_default())?;
        let (sender, paragraphs) = mpsc::channel(1);
        // Reads to the end even after a refusal: closing with input unread could lose the answer.
        let receive = async move {
            while let Some(line) = whole_line(&mut reader).await {
                let _ = sender
                    .send(
                        serde_json::from_slice(&line)
                            .unwrap_or_else(|cause| Err(cause.to_string())),
                    )
                    .await;
            }
        };
        let file = async {
            let outcome = self
                .palace
                .mine(place, || paragraphs, |_| ())
                .await
                .map_err(String::from);
            palace::announce_write(&self.server);
            writer
                .write_all(format!("{}\n", json!(outcome)).as_bytes())
                .await
        };
        tokio::join!(receive, file).1
    }
}
