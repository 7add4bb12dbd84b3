//! The knowledge graph. It lives in the palace's own store, whichever way the palace was named.

use serde_json::{Value, json};

use super::{Palace, date_of, input::Arguments, now};
use crate::{
    store::{Fact, StoreError},
    util::fingerprint,
};

fn slug(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace(' ', "_")
}

fn holds_on(fact: &Fact, date: &str) -> bool {
    fact.valid_from.as_deref().is_none_or(|from| from <= date)
        && fact.valid_to.as_deref().is_none_or(|to| date <= to)
}

impl Palace {
    pub(super) async fn kg_add(&self, arguments: Arguments) -> Result<Value, StoreError> {
        let (subject, object) = (arguments.content("subject")?, arguments.content("object")?);
        let predicate = slug(&arguments.name("predicate")?);
        let (valid_from, valid_to) = (arguments.date("valid_from")?, arguments.date("valid_to")?);
        if valid_to.is_some() && valid_to < valid_from {
            return Err(StoreError::Failed(
                "valid_to must not be before valid_from".into(),
            ));
        }
        let [from, to] = [&valid_from, &valid_to].map(|date| date.as_deref().unwrap_or_default());
        let hash = fingerprint(&[
            &subject.to_ascii_lowercase(),
            &predicate,
            &object.to_ascii_lowercase(),
            from,
            to,
        ]);
        let id = format!(
            "t_{}_{predicate}_{}_{}",
            slug(&subject),
            slug(&object),
            &hash[..12]
        );
        let payload = json!({ "success": true, "triple_id": id, "fact": format!("{subject} → {predicate} → {object}") });
        let fact = Fact {
            id,
            subject,
            predicate,
            object,
            valid_from,
            valid_to,
        };
        self.with_store(move |store| store.writer()?.add_fact(&fact))
            .await?;
        Ok(payload)
    }

    pub(super) async fn kg_query(&self, arguments: Arguments) -> Result<Value, StoreError> {
        let (entity, as_of) = (arguments.content("entity")?, arguments.date("as_of")?);
        let wanted = arguments.text("direction").unwrap_or_else(|| "both".into());
        let name = entity.clone();
        let known = self
            .with_store(move |store| store.read(|backend| backend.facts(&name)))
            .await?;
        let today = now();
        let mut facts = Vec::new();
        for fact in known
            .iter()
            .filter(|fact| as_of.as_deref().is_none_or(|date| holds_on(fact, date)))
        {
            for (direction, end) in [("outgoing", &fact.subject), ("incoming", &fact.object)] {
                if end.eq_ignore_ascii_case(&entity) && (wanted == "both" || wanted == direction) {
                    facts.push(without_nulls(json!({
                        "direction": direction,
                        "subject": fact.subject,
                        "predicate": fact.predicate,
                        "object": fact.object,
                        "valid_from": fact.valid_from,
                        "valid_to": fact.valid_to,
                        "current": holds_on(fact, date_of(&today)),
                    })));
                }
            }
        }
        Ok(without_nulls(
            json!({ "entity": entity, "as_of": as_of, "count": facts.len(), "facts": facts }),
        ))
    }
}

/// A nullable member would need a list of types in the schema, which some hosts refuse.
fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
