//! Talking to a palace's hub.

use std::{error::Error, path::Path, time::Duration};

use http_body_util::{BodyExt, Empty, Limited};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header,
};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, time::timeout};

use super::{
    DRAIN_LIMIT,
    identity::{HubError, Identity, compare},
    lines::{LINE_PROTOCOL, Lines},
    record::{Lock, Record},
};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HEALTH_BYTES: usize = 64 << 10;

type Failure = Box<dyn Error + Send + Sync>;

/// A hub that has answered.
pub struct Hub {
    record: Record,
    pub identity: Identity,
}

impl Hub {
    /// The live hub of the palace in `folder`. The record of a dead one counts as none.
    pub async fn find(folder: &Path) -> Result<Option<Self>, HubError> {
        let Some(record) = Record::read(folder)? else {
            return Ok(None);
        };
        let identity = match timeout(ANSWER_TIMEOUT, health(&record)).await {
            // With another pid, it is a stranger that has since been given the dead hub's port.
            Ok(Ok(identity)) if identity.pid == record.pid => identity,
            Ok(_) => return Ok(None),
            Err(_) => {
                let path = Record::path(folder);
                return Err(format!(
                    "the hub with PID {} does not answer; end it, or delete {}",
                    record.pid,
                    path.display()
                )
                .into());
            }
        };
        compare(
            "palace",
            &identity.palace,
            Some(&folder.to_string_lossy().into_owned()),
        )?;
        Ok(Some(Self { record, identity }))
    }

    pub async fn open_lines(&self, route: &str) -> Result<Lines, String> {
        let opened = async {
            let response = send(&self.record, Method::GET, route, true).await?;
            if response.status() != StatusCode::SWITCHING_PROTOCOLS {
                return Err(Failure::from(format!("it answered {}", response.status())));
            }
            Ok(TokioIo::new(hyper::upgrade::on(response).await?))
        };
        let opened = timeout(ANSWER_TIMEOUT, opened)
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()));
        opened.map_err(|cause| {
            format!(
                "cannot connect to the hub at {}: {cause}",
                self.record.address
            )
        })
    }

    /// Asks the hub to finish what it has begun, and waits until its process has ended.
    pub async fn stop(&self, folder: &Path) -> Result<(), String> {
        // A hub that is already on its way out may not answer. The lock tells the truth.
        if let Ok(Ok(response)) = timeout(
            ANSWER_TIMEOUT,
            send(&self.record, Method::POST, "/stop", false),
        )
        .await
            && response.status() != StatusCode::ACCEPTED
        {
            return Err(format!(
                "the hub at {} refused to stop: it answered {}",
                self.record.address,
                response.status()
            ));
        }
        Lock::Hub
            .take(folder, DRAIN_LIMIT + ANSWER_TIMEOUT)
            .await
            .map(drop)
    }
}

async fn health(record: &Record) -> Result<Identity, Failure> {
    let response = send(record, Method::GET, "/healthz", false).await?;
    Ok(serde_json::from_slice(
        &Limited::new(response.into_body(), MAX_HEALTH_BYTES)
            .collect()
            .await?
            .to_bytes(),
    )?)
}

async fn send(
    record: &Record,
    method: Method,
    route: &str,
    upgrade: bool,
) -> Result<Response<Incoming>, Failure> {
    let socket = TcpStream::connect(record.address).await?;
    socket.set_nodelay(true)?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection.with_upgrades());
    let mut request = Request::builder()
        .method(method)
        .uri(route)
        .header(header::HOST, record.address.to_string());
    if let Some(token) = &record.token {
        request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
    }
    if upgrade {
        request = request
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, LINE_PROTOCOL);
    }
    Ok(sender
        .send_request(request.body(Empty::<Bytes>::new())?)
        .await?)
}
