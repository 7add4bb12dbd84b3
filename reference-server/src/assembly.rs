//! Puts a palace and the server that offers it together.

use std::sync::Arc;

use crate::{
    fixtures,
    palace::{self, Palace, Role},
    protocol::Server,
    settings::Settings,
};

/// Touches no file: the store is opened by the first request that needs it.
pub fn assemble(settings: &Settings, role: Role) -> (Arc<Palace>, Arc<Server>) {
    let palace = Palace::new(settings, role);
    let mut catalog = palace::catalog(&palace);
    if settings.fixtures {
        fixtures::add_to(&mut catalog);
    }
    (
        palace,
        Arc::new(Server::new(settings.version.to_string(), catalog)),
    )
}
