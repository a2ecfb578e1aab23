//! The keys of a `gmo-crypto` or `gmo-fx` section.

use mamori_core::Context;
use mamori_core::adapter::Environment;
use mamori_core::config::{BaseUrl, ConfigError, Secret, Section};
use mamori_core::keys::{Credential, Redirect};
use mamori_core::kit::Upstream;
use serde::Deserialize;

use crate::Product;
use crate::client::Gmo;
use crate::clock::BrokerClock;
use crate::signing::Credentials;
use crate::stream_state::StreamState;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: Option<BaseUrl>,
    stream_url: Option<String>,
    key: Secret,
    secret: Secret,
}

pub(crate) fn build(
    product: Product,
    section: &Section,
    context: &Context,
) -> Result<Gmo, ConfigError> {
    let Settings { url, stream_url, key, secret } = section.extract()?;
    let url = base_url(product, url).map_err(|problem| section.error("url", problem))?;
    let stream_url = match stream_url {
        Some(text) => {
            stream_base(product, &text).map_err(|problem| section.error("stream_url", problem))?
        }
        None => url.clone(),
    };
    let keys = context.keys(section).in_environment(environment(product, url.host()));
    Ok(Gmo {
        product,
        streams: StreamState::new(stream_url, key.clone(), context),
        upstream: Upstream::new(url, context),
        credentials: Credentials::new(key, secret),
        keys,
        clock: BrokerClock::new(context.clock.clone()),
    })
}

/// GMO Coin has no paper accounts.
pub(crate) fn environment(product: Product, at: &str) -> Option<Environment> {
    (at == host(product)).then_some(Environment::Live)
}

pub(crate) fn host(product: Product) -> &'static str {
    match product {
        Product::Crypto => "api.coin.z.com",
        Product::Fx => "forex-api.coin.z.com",
    }
}

pub(crate) fn redirect(product: Product, upstream: &Upstream) -> Redirect {
    const CRYPTO: [Credential; 2] = [
        Credential::key("key", "GMO_CRYPTO_KEY"),
        Credential::secret("secret", "GMO_CRYPTO_SECRET"),
    ];
    const FX: [Credential; 2] =
        [Credential::key("key", "GMO_FX_KEY"), Credential::secret("secret", "GMO_FX_SECRET")];
    Redirect {
        addresses: upstream.dialled_as(&[host(product)]),
        other_addresses: vec![format!("{}:443", host(product))],
        credentials: if product == Product::Crypto { &CRYPTO } else { &FX },
        may_leave_loopback: true,
    }
}

fn base_url(product: Product, url: Option<BaseUrl>) -> Result<BaseUrl, String> {
    let Some(url) = url else {
        let own = format!("https://{}", host(product));
        return own.parse::<BaseUrl>().map_err(|error| error.to_string());
    };
    let owner = [Product::Crypto, Product::Fx].into_iter().find(|&each| host(each) == url.host());
    if let Some(other) = owner.filter(|&owner| owner != product) {
        let kind = other.kind();
        return Err(format!(
            "this is the host of {kind}; remove this line, or set kind = \"{kind}\""
        ));
    }
    if url.url().path().split('/').any(|part| matches!(part, "public" | "private")) {
        return Err("mamori adds /public and /private itself; end the URL at the host".to_owned());
    }
    Ok(url)
}

fn stream_base(product: Product, text: &str) -> Result<BaseUrl, String> {
    let url = BaseUrl::of_stream(text).map_err(|error| error.to_string())?;
    if url.url().path().split('/').any(|part| part == "ws") {
        return Err("mamori adds /ws/public/v1 and the like itself; end the URL at the host".into());
    }
    base_url(product, Some(url))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(product: Product, url: &str) -> String {
        base_url(product, Some(url.parse().unwrap())).unwrap_err()
    }

    #[test]
    fn each_product_has_its_own_host() {
        assert_eq!(base_url(Product::Crypto, None).unwrap().host(), "api.coin.z.com");
        assert_eq!(base_url(Product::Fx, None).unwrap().host(), "forex-api.coin.z.com");
    }

    #[test]
    fn a_streams_url_ends_at_the_host() {
        let read = |text| stream_base(Product::Fx, text);
        assert_eq!(read("ws://127.0.0.1:9").unwrap().url().as_str(), "http://127.0.0.1:9/");
        assert!(read("wss://forex-api.coin.z.com/ws/public/v1").unwrap_err().contains("the host"));
        assert!(read("wss://api.coin.z.com").unwrap_err().contains("gmo-crypto"));
        assert!(read("ws://forex-api.coin.z.com").is_err());
    }

    #[test]
    fn a_url_copied_from_a_bot_is_answered_with_the_fix() {
        assert!(problem(Product::Fx, "https://API.coin.z.com").contains("kind = \"gmo-crypto\""));
        assert!(problem(Product::Fx, "https://forex-api.coin.z.com/private/").contains("the host"));
    }
}
