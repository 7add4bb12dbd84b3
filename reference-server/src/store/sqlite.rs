//! The SQLite backend. Its write-ahead log lets other processes read while one writes.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row, params};

use super::{Backend, Drawer, Fact, Place, StoreError, words};

const SCHEMA: &str = "
    PRAGMA synchronous = OFF;
    BEGIN;
    CREATE TABLE drawers (
        seq INTEGER PRIMARY KEY, collection TEXT NOT NULL, id TEXT NOT NULL, wing TEXT NOT NULL, room TEXT NOT NULL,
        source_file TEXT NOT NULL, added_by TEXT NOT NULL, filed_at TEXT NOT NULL, topic TEXT, content TEXT NOT NULL,
        UNIQUE (collection, id));
    CREATE VIRTUAL TABLE drawer_words USING fts5(words, content = '', tokenize = 'ascii');
    CREATE TABLE facts (
        seq INTEGER PRIMARY KEY, collection TEXT NOT NULL, id TEXT NOT NULL, subject TEXT NOT NULL COLLATE NOCASE,
        predicate TEXT NOT NULL, object TEXT NOT NULL COLLATE NOCASE, valid_from TEXT, valid_to TEXT,
        UNIQUE (collection, id));
    COMMIT;
    PRAGMA journal_mode = WAL;";

/// FULL syncs each write before it is acknowledged. A container may have no /tmp.
const SETTINGS: &str =
    "PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY; SELECT 1 FROM drawers, facts LIMIT 0;";

const DRAWER: &str = "id, wing, room, content, source_file, added_by, filed_at, topic";

/// Builds an empty store under another name, so that a reader never finds half of one.
pub(super) fn create(file: &Path) -> Result<(), StoreError> {
    let draft = file.with_added_extension("new");
    let _ = fs::remove_file(&draft);
    Connection::open(&draft)
        .and_then(|connection| connection.execute_batch(SCHEMA))
        .map_err(|cause| StoreError::unwritable(file, cause))?;
    crate::os::put_in_place(&draft, file).map_err(|cause| StoreError::unwritable(file, cause))
}

pub(super) struct Sqlite {
    connection: Connection,
    file: PathBuf,
    collection: String,
}

impl Sqlite {
    pub fn open(file: PathBuf, collection: String, writable: bool) -> Result<Self, StoreError> {
        let mode = if writable {
            OpenFlags::SQLITE_OPEN_READ_WRITE
        } else {
            OpenFlags::SQLITE_OPEN_READ_ONLY
        };
        let connection = Connection::open_with_flags(&file, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)
            .and_then(|connection| connection.execute_batch(SETTINGS).map(|()| connection))
            .map_err(|cause| explain(&file, cause))?;
        Ok(Self {
            connection,
            file,
            collection,
        })
    }

    fn select<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        let rows = self
            .connection
            .prepare_cached(sql)
            .and_then(|mut statement| statement.query_map(params, read)?.collect());
        rows.map_err(|cause| explain(&self.file, cause))
    }

    fn insert_drawer(&mut self, drawer: &Drawer) -> rusqlite::Result<bool> {
        let Drawer {
            id,
            wing,
            room,
            content,
            source_file,
            added_by,
            filed_at,
            topic,
        } = drawer;
        let transaction = self.connection.transaction()?;
        let added = transaction
            .prepare_cached(&format!("INSERT OR IGNORE INTO drawers (collection, {DRAWER}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"))?
            .execute(params![self.collection, id, wing, room, content, source_file, added_by, filed_at, topic])?
            == 1;
        if added {
            transaction
                .prepare_cached("INSERT INTO drawer_words (rowid, words) VALUES (?, ?)")?
                .execute(params![
                    transaction.last_insert_rowid(),
                    words(content).collect::<Vec<_>>().join(" ")
                ])?;
        }
        transaction.commit().map(|()| added)
    }
}

fn explain(file: &Path, cause: rusqlite::Error) -> StoreError {
    match cause.sqlite_error_code() {
        Some(ErrorCode::ReadOnly | ErrorCode::DiskFull | ErrorCode::CannotOpen) => {
            StoreError::unwritable(file, cause)
        }
        // The disk has failed us, which says nothing about what is on it.
        Some(ErrorCode::SystemIoFailure) => StoreError::Failed(format!(
            "cannot read or write {}: {cause}; check the disk, its free space and any limit on file sizes",
            file.display()
        )),
        Some(ErrorCode::DatabaseBusy) => StoreError::Failed(format!(
            "{} is locked by another program; try again",
            file.display()
        )),
        _ => StoreError::corrupt(file, cause),
    }
}

fn read_drawer(row: &Row) -> rusqlite::Result<Drawer> {
    Ok(Drawer {
        id: row.get("id")?,
        wing: row.get("wing")?,
        room: row.get("room")?,
        content: row.get("content")?,
        source_file: row.get("source_file")?,
        added_by: row.get("added_by")?,
        filed_at: row.get("filed_at")?,
        topic: row.get("topic")?,
    })
}

impl Backend for Sqlite {
    fn add_drawer(&mut self, drawer: &Drawer) -> Result<bool, StoreError> {
        self.insert_drawer(drawer)
            .map_err(|cause| explain(&self.file, cause))
    }

    fn drawer(&mut self, id: &str) -> Result<Option<Drawer>, StoreError> {
        let sql = format!("SELECT {DRAWER} FROM drawers WHERE collection = ? AND id = ?");
        Ok(self
            .select(&sql, params![self.collection, id], read_drawer)?
            .pop())
    }

    fn rooms(&mut self) -> Result<Vec<(String, String, u32)>, StoreError> {
        let sql = "SELECT wing, room, count(*) FROM drawers WHERE collection = ? GROUP BY wing, room ORDER BY wing, room";
        self.select(sql, [&self.collection], |row| row.try_into())
    }

    fn search(
        &mut self,
        words: &[String],
        place: &Place,
        limit: u32,
    ) -> Result<Vec<Drawer>, StoreError> {
        if words.is_empty() {
            return Ok(Vec::new());
        }
        let any_word = words
            .iter()
            .map(|word| format!("\"{word}\""))
            .collect::<Vec<_>>()
            .join(" OR ");
        let sql = format!(
            "SELECT {DRAWER} FROM drawer_words CROSS JOIN drawers ON seq = drawer_words.rowid
             WHERE drawer_words MATCH ? AND collection = ? AND wing = coalesce(?, wing) AND room = coalesce(?, room)
             ORDER BY rank, seq LIMIT ?"
        );
        self.select(
            &sql,
            params![any_word, self.collection, place.wing, place.room, limit],
            read_drawer,
        )
    }

    fn diary(
        &mut self,
        agent: &str,
        wing: Option<&str>,
        limit: u32,
    ) -> Result<(Vec<Drawer>, u32), StoreError> {
        let sql = format!(
            "SELECT {DRAWER}, count(*) OVER () AS total FROM drawers
             WHERE collection = ? AND topic IS NOT NULL AND added_by = ? AND wing = coalesce(?, wing) ORDER BY seq DESC LIMIT ?"
        );
        let rows = self.select(&sql, params![self.collection, agent, wing, limit], |row| {
            Ok((read_drawer(row)?, row.get("total")?))
        })?;
        let total = rows.first().map_or(0, |(_, total)| *total);
        Ok((rows.into_iter().map(|(entry, _)| entry).collect(), total))
    }

    fn add_fact(&mut self, fact: &Fact) -> Result<bool, StoreError> {
        let Fact {
            id,
            subject,
            predicate,
            object,
            valid_from,
            valid_to,
        } = fact;
        let sql = "INSERT OR IGNORE INTO facts (collection, id, subject, predicate, object, valid_from, valid_to) VALUES (?, ?, ?, ?, ?, ?, ?)";
        let added = self.connection.execute(
            sql,
            params![
                self.collection,
                id,
                subject,
                predicate,
                object,
                valid_from,
                valid_to
            ],
        );
        added
            .map(|rows| rows == 1)
            .map_err(|cause| explain(&self.file, cause))
    }

    fn facts(&mut self, entity: &str) -> Result<Vec<Fact>, StoreError> {
        let sql = "SELECT id, subject, predicate, object, valid_from, valid_to FROM facts
                   WHERE collection = ?1 AND (subject = ?2 OR object = ?2) ORDER BY seq";
        self.select(sql, params![self.collection, entity], |row| {
            let (id, subject, predicate, object, valid_from, valid_to) = row.try_into()?;
            Ok(Fact {
                id,
                subject,
                predicate,
                object,
                valid_from,
                valid_to,
            })
        })
    }
}
