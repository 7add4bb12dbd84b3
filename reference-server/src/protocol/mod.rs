//! MCP in all five revisions, apart from any transport and from what is served.

mod call;
mod catalog;
mod changes;
pub mod content;
mod error;
mod message;
mod methods;
mod paging;
mod revision;
pub mod schema;
mod server;
mod session;
mod task;
mod task_methods;

pub use call::{Call, Client, Level};
pub use catalog::{APP_MIME_TYPE, Catalog, Prompt, Resource, TaskSupport, Tool};
pub use changes::Change;
pub use error::{RpcError, code};
pub use message::{Frame, Id, MAX_MESSAGE_BYTES, Message, Outbox, Outgoing, Request};
pub use revision::{Revision, meta};
pub use server::{NAME, Server};
pub use session::{NO_BATCHES, Session};
