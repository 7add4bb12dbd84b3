//! Which tool makes the server ready for the others, such as one that opens a project.

use std::collections::HashMap;
use std::rc::Rc;

use super::Progress;
use crate::catalog::{Catalog, Operation, Role, names};
use crate::ensure;
use crate::outcome::Outcome;

/// The tools that are tried for one refusal.
const CANDIDATES: usize = 3;

/// Both are by the wording of a refusal.
#[derive(Default)]
pub(super) struct Setups {
    /// The tool after which it has gone away.
    pub cures: HashMap<String, Rc<Operation>>,
    /// The tools that have been tried, if an ordinary call has met it.
    tried: HashMap<String, Vec<usize>>,
}

impl Setups {
    /// The known cure, which has to prove itself again, or else a tool that the refusal speaks of, as in "no project is open".
    pub(super) fn take(
        &mut self,
        refusal: &Outcome,
        catalog: &Catalog,
        progress: &[Progress],
    ) -> Option<Rc<Operation>> {
        ensure(refusal.is_declined() && refusal.call.is_valid() && refusal.upstream.is_empty())?;
        let (wording, said) = (refusal.wording(), refusal.said());
        if let Some(cure) = self.cures.remove(&wording) {
            return Some(cure);
        }
        ensure(refusal.call.is_ordinary() || self.tried.contains_key(&wording))?;
        ensure(refusal.parents.is_empty() && refusal.quoted_places().is_empty())?;
        let (tried, mut tools) = (
            self.tried.entry(wording).or_default(),
            catalog.operations.clone(),
        );
        tools.retain(|it| progress[it.index].works() && **it != *refusal.operation());
        tools.retain(|it| !matches!(catalog.role(it), Role::Read | Role::Delete));
        tools.retain(|it| !tried.contains(&it.index) && names::mentions(&said, &it.name));
        let rank =
            |it: &Rc<Operation>| (!said.contains(&it.name), it.parameters().next().is_none());
        let likeliest = tools
            .into_iter()
            .min_by_key(rank)
            .filter(|_| tried.len() < CANDIDATES)?;
        tried.push(likeliest.index);
        Some(likeliest)
    }
}
