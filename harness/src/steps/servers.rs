//! The servers of one case, by the names that its steps use.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::Server;
use super::scope::Flow;
use crate::case::{Case, Input, MAIN};

pub(super) struct Servers<'a> {
    case: &'a Case,
    named: RefCell<BTreeMap<String, Rc<Server>>>,
    /// Those whose name a later launch has taken.
    replaced: RefCell<Vec<Rc<Server>>>,
}

impl<'a> Servers<'a> {
    pub(super) fn new(case: &'a Case) -> Self {
        Self {
            case,
            named: RefCell::default(),
            replaced: RefCell::default(),
        }
    }

    pub(super) fn running(&self, name: &str) -> Flow<Rc<Server>> {
        match self.get(name) {
            Some(server) if !server.session.condition().is_stopping => Ok(server),
            _ => Err(format!("the server `{name}` is not running at this point").into()),
        }
    }

    /// The latest one of this name, which may have been stopped.
    pub(super) fn get(&self, name: &str) -> Option<Rc<Server>> {
        self.named.borrow().get(name).cloned()
    }

    /// The latest one of each name.
    pub(super) fn latest(&self) -> Vec<Rc<Server>> {
        self.named.borrow().values().cloned().collect()
    }

    pub(super) fn insert(&self, name: &str, server: Rc<Server>) {
        self.enter(&server);
        let replaced = self.named.borrow_mut().insert(name.to_owned(), server);
        self.replaced.borrow_mut().extend(replaced);
    }

    /// Makes what the rules find on `server` belong to the case.
    pub(super) fn enter(&self, server: &Server) {
        let (id, input) = (&self.case.id, self.case.input);
        server
            .session
            .enter_case(Some(id), input != Input::Ordinary);
    }

    pub(super) fn has_restarted(&self) -> bool {
        !self.replaced.borrow().is_empty()
    }

    pub(super) fn is_main(&self, server: &Server) -> bool {
        self.get(MAIN)
            .is_some_and(|main| std::ptr::eq(&*main, server))
    }

    /// Lets go of one that outlives the case.
    pub(super) fn release(&self, server: &Rc<Server>) {
        self.named
            .borrow_mut()
            .retain(|_, named| !Rc::ptr_eq(named, server));
        server.session.leave_case();
    }

    /// All that have not been released, the replaced ones first.
    pub(super) fn take_all(&self) -> Vec<Rc<Server>> {
        let mut all = self.replaced.take();
        all.extend(self.named.take().into_values());
        all
    }
}
