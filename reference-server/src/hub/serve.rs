//! The life of a hub: it starts, accepts connections, drains and exits.

use std::{
    convert::Infallible,
    fs, mem,
    net::{AddrParseError, IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use clap::builder::NonEmptyStringValueParser;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    DRAIN_LIMIT,
    election::{Election, Outcome},
    identity::verdict,
    peer,
    record::{Lock, Record},
    routes::Routes,
};
use crate::{
    assembly::assemble,
    oauth::{self, Protection},
    palace::Role,
    settings::Settings,
    store::{Store, StoreError},
    transport::http::Guard,
    util::{print, raised, random_token},
};

/// How long the last responses get to leave, and a departing hub to let go of its lock.
const PARTING_LIMIT: Duration = Duration::from_secs(2);
/// Accepting fails when descriptors run out, which takes a moment to pass.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// The options of `serve`.
#[derive(clap::Args)]
pub struct Options {
    /// The IP address and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = parse_address)]
    listen: SocketAddr,
    /// Require this bearer token
    #[arg(long, env = "PALACE_TOKEN", hide_env_values = true, value_parser = NonEmptyStringValueParser::new())]
    token: Option<String>,
    /// Also accept this name in the Host and Origin headers
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    #[command(flatten)]
    protected: oauth::Options,
    /// Set by a proxy that holds the election lock on the hub's behalf
    #[arg(long, hide = true)]
    elected: bool,
}

fn parse_address(text: &str) -> Result<SocketAddr, AddrParseError> {
    text.replacen("localhost:", "127.0.0.1:", 1).parse()
}

/// Serves until `terminated` completes, the hub is told to stop, or it has been idle for `idle_exit`.
pub async fn run(
    settings: Settings,
    options: Options,
    idle_exit: Option<Duration>,
    terminated: impl Future<Output = ()>,
) -> Result<(), String> {
    let local = options.listen.ip().is_loopback();
    if !local && options.protected.oauth {
        return Err("--oauth approves every login, so it listens only on loopback".to_owned());
    }
    if !local && options.token.is_none() {
        return Err(format!(
            "refusing to listen on {} without a token; give --token, or listen on 127.0.0.1",
            options.listen
        ));
    }
    let (election, settings) = if options.elected {
        (None, settings)
    } else {
        win(&settings).await?
    };
    let folder = settings.folder();
    // Never released: those who wait for the lock want to know that the process has ended.
    mem::forget(Lock::Hub.take(&folder, PARTING_LIMIT).await?);

    let (palace, server) = assemble(&settings, Role::Hub);
    let backend = palace
        .with_store(|store| claim(store).and_then(|()| store.backend()))
        .await?;
    let cannot_listen = |cause| format!("cannot listen on {}: {cause}", options.listen);
    let listener = TcpListener::bind(options.listen)
        .await
        .map_err(cannot_listen)?;
    let address = reachable(listener.local_addr().map_err(cannot_listen)?);
    let token = options.token.or_else(|| options.elected.then(random_token));
    Record::new(address, token.clone()).write(&folder)?;
    let url = format!("http://{address}/mcp");
    print(&url);
    drop(election);

    let guard = Guard {
        token,
        oauth: Protection::new(options.protected),
        local,
        allowed_hosts: options.allow_host,
    };
    let routes = Arc::new(Routes::new(palace.clone(), server, guard, url, backend));
    let parting = watch::channel(false).0;
    let lifetime = async {
        tokio::select! {
            () = terminated => {}
            () = raised(&routes.stopping) => {}
            () = routes.activity.idle_for(idle_exit) => {}
        }
        routes.stop();
        let _ = timeout(DRAIN_LIMIT, routes.activity.idle()).await;
    };
    tokio::select! {
        () = lifetime => {}
        () = accept(&listener, &routes, &parting) => {}
    }
    palace.close().await;
    let _ = fs::remove_file(Record::path(&folder));
    drop(listener);
    parting.send_replace(true);
    let _ = timeout(PARTING_LIMIT, parting.closed()).await;
    Ok(())
}

async fn win(settings: &Settings) -> Result<(Option<Election>, Settings), String> {
    let election = Election::begin(settings).await?;
    match election.decide(settings).await? {
        Outcome::Vacant(settings) => Ok((Some(election), settings)),
        Outcome::Keep(hub) => {
            let hub = hub.identity;
            let verdict = serde_json::json!(verdict(&hub.version, &settings.version));
            Err(format!(
                "a hub of version {} (verdict {verdict}) already serves this palace at {}, with PID {}; use it, or run the stop command",
                hub.version, hub.url, hub.pid
            ))
        }
    }
}

/// Takes the writer lease if it can be had. If not, the hub reads, and tries again at each write.
fn claim(store: &mut Store) -> Result<(), StoreError> {
    match store.writer().map(drop) {
        Err(StoreError::ReadOnly | StoreError::Contention(_)) => store.read(|_| Ok(())),
        other => other,
    }
}

/// An address at which this machine reaches a listener.
fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
        _ => bound,
    }
}

async fn accept(listener: &TcpListener, routes: &Arc<Routes>, parting: &watch::Sender<bool>) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                _ = tokio::spawn(converse(socket, routes.clone(), parting.subscribe()))
            }
            Err(_) => sleep(ACCEPT_BACKOFF).await,
        }
    }
}

/// Holds `parting` until the connection has closed, which is how the hub knows that it has.
async fn converse(socket: TcpStream, routes: Arc<Routes>, mut parting: watch::Receiver<bool>) {
    let _ = socket.set_nodelay(true);
    let ends = socket.peer_addr().ok().zip(socket.local_addr().ok());
    let is_another_user = ends.is_none_or(|(peer, local)| peer::is_another_user(peer, local));
    let service = service_fn(move |request| {
        let routes = routes.clone();
        async move { Ok::<_, Infallible>(routes.handle(request, is_another_user).await) }
    });
    let mut connection = std::pin::pin!(
        http1::Builder::new()
            .serve_connection(TokioIo::new(socket), service)
            .with_upgrades()
    );
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = parting.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
