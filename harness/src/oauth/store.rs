//! The file that keeps a login for one URL.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use url::{Position, Url};

use super::tokens::{OAuthClient, Tokens};
use super::{Web, tell};
use crate::error::{Error, Result};
use crate::{files, secrets};

const FORMAT: u64 = 1;

/// A lock gives no event when it is released.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// How long a refresh is waited for at least, however short `--timeout` is.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(30);

thread_local! {
    /// Held from the request of a refresh until its result is on disk. Each run has a thread of its own.
    static REFRESHING: Arc<Mutex<()>> = Arc::default();
}

/// Waits for a refresh that is under way, and lets no other begin. A run calls this before it ends, however it does:
/// the issuer may have retired the stored refresh token, and only its response has the next one.
pub(crate) async fn finish_refresh() {
    let refreshing = REFRESHING.with(Arc::clone);
    if refreshing.try_lock().is_err() {
        tell("Waiting for the refresh of the stored login, which would otherwise be lost.");
    }
    std::mem::forget(refreshing.lock().await);
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    format: u64,
    pub client: OAuthClient,
    pub tokens: Tokens,
}

#[derive(Clone, Debug)]
pub(crate) struct Store {
    path: PathBuf,
}

impl Store {
    /// `None` if the user has no home. The name is a digest, since a URL may hold a key.
    pub(crate) fn of(url: &Url) -> Option<Self> {
        let given = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let usual = if cfg!(windows) {
            "AppData/Local"
        } else {
            ".local/state"
        };
        let state = given
            .filter(|path| path.is_absolute())
            .or_else(|| Some(std::env::home_dir()?.join(usual)))?;
        let digest = hmac_sha256::Hash::hash(url[..Position::AfterQuery].as_bytes());
        let name = String::from_iter(digest[..16].iter().map(|byte| format!("{byte:02x}")));
        let path = state
            .join("mcp-conform")
            .join("logins")
            .join(name + ".json");
        Some(Self { path })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// No error quotes the file, which holds tokens.
    pub(super) fn read(&self) -> Result<Option<Stored>> {
        let unreadable = |why: &str| {
            Error::new(
                format!("cannot use the stored login {}: {why}", self.path.display()),
                "replace it with `mcp-conform login URL`, or remove it with `mcp-conform logout URL`",
            )
        };
        let bytes = match std::fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| unreadable(&error.to_string()))?,
        };
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let value: serde_json::Value =
            serde_json::from_str(&text).map_err(|_| unreadable("it is not JSON"))?;
        if value["format"]
            .as_u64()
            .is_some_and(|format| format > FORMAT)
        {
            return Err(unreadable("a later release of mcp-conform wrote it"));
        }
        let stored = Stored::deserialize(value).map_err(|_| unreadable("it is damaged"))?;
        stored.tokens.note_secrets();
        if let Some(secret) = &stored.client.secret {
            secrets::note("secret", secret);
        }
        Ok(Some(stored))
    }

    pub(super) fn write(&self, client: &OAuthClient, tokens: &Tokens) -> Result<()> {
        let stored = Stored {
            format: FORMAT,
            client: client.clone(),
            tokens: tokens.clone(),
        };
        let write = || -> io::Result<()> {
            let mut draft =
                tempfile::Builder::new().make_in(self.make_folder()?, files::create_private)?;
            writeln!(draft, "{}", serde_json::to_string_pretty(&stored)?)?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(&self.path).map(drop)?)
        };
        write().map_err(|error| files::unwritable(&self.path, error))
    }

    /// Refreshes the login and keeps the result. The caller holds the [lock](Self::lock) since it read `stored`.
    pub(super) async fn refresh(&self, web: &Web, stored: Stored) -> Result<Tokens, String> {
        let (client, mut tokens) = (stored.client, stored.tokens);
        let write = |tokens: &Tokens| {
            self.write(&client, tokens)
                .map_err(|error| error.cause().to_owned())
        };
        let _refreshing = REFRESHING.with(Arc::clone).lock_owned().await;
        // A disk that is full or read-only has to show before the refresh token is spent.
        write(&tokens)?;
        let refreshed = client
            .refresh(&web.waiting(REFRESH_TIMEOUT), &mut tokens)
            .await;
        write(&tokens)?;
        refreshed.map(|()| tokens)
    }

    /// Finds out before the user logs in that the login could not be kept.
    pub(super) fn require_writable(&self) -> Result<()> {
        let made = self.make_folder();
        made.map_err(|error| files::unwritable(&self.path, error))?;
        files::require_writable(&self.path)
    }

    fn make_folder(&self) -> io::Result<&Path> {
        let folder = files::folder_of(&self.path);
        std::fs::create_dir_all(files::folder_of(folder))?;
        match files::create_private_folder(folder) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(folder),
        }
    }

    /// Keeps other runs from refreshing meanwhile: a refresh token that is used twice can end the login.
    pub(super) async fn lock(&self) -> Result<File> {
        let path = self.path.with_extension("lock");
        let file = File::create(&path).map_err(|error| files::unwritable(&path, error))?;
        // A file system without locks is no reason to fail.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(file)
    }

    /// Says whether there was a login.
    pub(crate) fn remove(&self) -> Result<bool> {
        // A refresh that is under way would write the login again. Its lock ends when the file is closed.
        let lock_path = self.path.with_extension("lock");
        let lock = File::open(&lock_path).and_then(|file| file.lock().map(|()| file));
        let removed = std::fs::remove_file(&self.path);
        drop(lock);
        let _ = std::fs::remove_file(lock_path);
        match removed {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(Error::new(
                format!("cannot remove {}: {error}", self.path.display()),
                "check that its folder is writable",
            )),
        }
    }
}
