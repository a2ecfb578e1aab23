//! A request's fields, read as strictly as GMO reads them.

use mamori_core::transport::Request;
use mamori_core::{Decimal, Side};
use serde_json::Value;

use super::Error;
use crate::Product;
use crate::wire::{self, WireSide};

const MOST_IDS: usize = 10;

/// The smallest change of a size.
pub(super) fn size_step(product: Product) -> Decimal {
    Decimal::new(1, if product == Product::Fx { 0 } else { 4 })
}

pub(super) struct Fields(pub Value);

impl Fields {
    pub fn of_query(request: &Request) -> Self {
        let query = request.uri().query().unwrap_or_default();
        Self(url::form_urlencoded::parse(query.as_bytes()).collect())
    }

    pub fn of_body(request: &Request) -> Result<Self, Error> {
        let fields = serde_json::from_slice(request.body());
        fields
            .map(|fields| Self(Value::Object(fields)))
            .map_err(|_| Error::new(5105, "Request parameter includes mismatch type."))
    }

    pub fn has(&self, name: &str) -> bool {
        !self.0[name].is_null()
    }

    /// Reads a field that may be left out, but not malformed.
    pub fn optional<'a, T>(
        &'a self,
        name: &str,
        read: impl FnOnce(&'a Self, &str) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.has(name).then(|| read(self, name)).transpose()
    }

    pub fn text(&self, name: &str) -> Result<&str, Error> {
        self.0[name].as_str().ok_or_else(|| Error::parameter(name))
    }

    /// A decimal, which must come as a string.
    pub fn number(&self, name: &str) -> Result<Decimal, Error> {
        self.text(name)?.parse().map_err(|_| Error::parameter(name))
    }

    pub fn side(&self, name: &str) -> Result<Side, Error> {
        WireSide::deserialize(&self.0[name]).map_err(|_| Error::parameter(name))
    }

    pub fn id(&self, name: &str) -> Result<u64, Error> {
        wire::id(&self.0[name]).ok_or_else(|| Error::parameter(name))
    }

    pub fn client_id(&self, name: &str) -> Result<&str, Error> {
        let fits = |id: &&str| {
            (1..=36).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        };
        Some(self.text(name)?).filter(fits).ok_or_else(|| Error::parameter(name))
    }

    pub fn time_in_force(&self, name: &str) -> Result<&str, Error> {
        let known = |text: &&str| ["FAK", "FAS", "FOK", "SOK"].contains(text);
        Some(self.text(name)?).filter(known).ok_or(Error::new(5111, "Invalid timeInForce."))
    }

    /// Up to ten values: an array in a body, or separated by commas in a query.
    pub fn list(&self, name: &str) -> Result<Vec<Value>, Error> {
        let values = match &self.0[name] {
            Value::Array(values) => values.clone(),
            Value::String(values) => values.split(',').map(Value::from).collect(),
            _ => Vec::new(),
        };
        match values.len() {
            0 => Err(Error::parameter(name)),
            1..=MOST_IDS => Ok(values),
            _ => Err(Error::new(5130, "Too many ids.")),
        }
    }

    pub fn ids(&self, name: &str) -> Result<Vec<u64>, Error> {
        self.list(name)?
            .iter()
            .map(wire::id)
            .collect::<Option<_>>()
            .ok_or_else(|| Error::parameter(name))
    }
}
