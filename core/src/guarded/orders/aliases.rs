//! A retry that was answered with its first try's order goes on naming it by its own client id.

use std::sync::atomic::Ordering;

use http::Uri;
use mamori_model::with_json_field;
use serde_json::Value;
use url::form_urlencoded;

use crate::guarded::Inner;
use crate::transport::Request;

impl Inner {
    pub(in crate::guarded) fn has_aliases(&self) -> bool {
        self.orders.has_aliases.load(Ordering::Relaxed)
    }

    /// Puts the broker's client ids in these fields of a request, and in `targets`.
    pub(in crate::guarded) fn correct_client_ids(
        &self,
        request: &mut Request,
        fields: &[&str],
        targets: &mut [String],
    ) {
        let mut correct = |own: &str| {
            let known = self.orders.ask(|orders| orders.client_id_for(own).map(str::to_owned));
            let id = known.unwrap_or_else(|| own.to_owned());
            targets
                .iter_mut()
                .filter(|target| *target == own)
                .for_each(|target| target.clone_from(&id));
            id
        };
        if let Some(uri) = corrected_query(request.uri(), fields, &mut correct) {
            *request.uri_mut() = uri;
        }
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        for &field in fields {
            let corrected = corrected_value(&body[field], &mut correct);
            if corrected != body[field]
                && let Some(bytes) = with_json_field(request.body(), field, &corrected)
            {
                *request.body_mut() = bytes.into();
            }
        }
    }
}

fn corrected_value(value: &Value, correct: &mut impl FnMut(&str) -> String) -> Value {
    match value {
        Value::String(id) => correct(id).into(),
        Value::Array(ids) => ids.iter().map(|id| corrected_value(id, correct)).collect(),
        other => other.clone(),
    }
}

/// `None` if nothing in the query changes. A parameter can list several ids, between commas.
fn corrected_query(
    uri: &Uri,
    fields: &[&str],
    correct: &mut impl FnMut(&str) -> String,
) -> Option<Uri> {
    let pairs: Vec<_> = form_urlencoded::parse(uri.query()?.as_bytes()).collect();
    let mut corrected = pairs.clone();
    for (_, value) in corrected.iter_mut().filter(|(name, _)| fields.contains(&&**name)) {
        *value = value.split(',').map(&mut *correct).collect::<Vec<_>>().join(",").into();
    }
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&corrected).finish();
    format!("{}?{query}", uri.path()).parse().ok().filter(|_| corrected != pairs)
}
