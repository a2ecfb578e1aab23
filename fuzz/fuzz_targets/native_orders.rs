//! A bot's requests, with valid credentials, through an HTTP drop-in to its simulator.
//!
//! An input is a broker's kind and then one request a line, as `METHOD TARGET BODY`.

#![no_main]

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use mamori_core::clock::Random;
use mamori_core::transport::Request;
use mamori_core::*;
use mamori_testkit::{Booking, Placed, Simulation, SimulatorPlugin};
use serde_json::{Value, json};
use sha2::Sha256;
use {mamori_broker_alpaca as _, mamori_broker_gmo_coin as _, mamori_broker_kabustation as _};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.split(|&byte| byte == b'\n');
    let kind = String::from_utf8_lossy(lines.next().unwrap_or_default());
    let Ok(plugin) = SimulatorPlugin::find(&kind) else { return };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let stage = Stage::new(plugin);
        for request in lines.filter_map(request).take(8) {
            stage.play(request).await;
            // Long enough for any rate limit, and for no search to meet an earlier order.
            tokio::time::advance(Duration::from_secs(120)).await;
        }
    });
});

/// Values that parsers are apt to read differently, or not at all.
const ODD_VALUES: &str = r#"null true [] {} [{}] "" 0 -1 1.0 2 3 "2" 1e2 "1e2" "1E-2" "+1" "1_0" "01" "1."
    1e308 "1e-4294967295" "1e28" "79228162514264337593543950335" 18446744073709551616 "NaN"
    "0.00000000000000000000000000001" "buy" "Sell" "SELL" "\u0062uy" "\u0000" "é/é" "aapl" "BTCUSD""#;

// Most changes to bytes only break the JSON, so half the time a field's value changes instead.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, limit: usize, seed: u32| {
    let changed = str::from_utf8(&data[..size]).ok().and_then(|text| change_a_field(text, seed));
    match changed.filter(|changed| seed.is_multiple_of(2) && changed.len() <= limit) {
        Some(changed) => {
            data[..changed.len()].copy_from_slice(changed.as_bytes());
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, limit),
    }
});

/// Gives a field an odd value, or gives it that or another field for a neighbour.
fn change_a_field(text: &str, seed: u32) -> Option<String> {
    let random = Random::seeded(seed.into());
    let pick = |count: usize| (random.bits() as usize).checked_rem(count);
    let fields: Vec<_> = text.split(['{', ',', '}']).filter(|part| part.contains("\":")).collect();
    let values: Vec<_> = ODD_VALUES.split_whitespace().collect();
    let (field, other) = (fields[pick(fields.len())?], fields[pick(fields.len())?]);
    let odd = format!("{}:{}", field.split(':').next()?, values[pick(values.len())?]);
    let changed = match pick(4)? {
        0 => format!("{field},{odd}"),
        1 => format!("{field},{other}"),
        _ => odd,
    };
    let start = field.as_ptr().addr() - text.as_ptr().addr();
    Some([&text[..start], &changed, &text[start + field.len()..]].concat())
}

fn request(line: &[u8]) -> Option<Request> {
    let mut parts = line.splitn(3, |&byte| byte == b' ');
    let (method, target) = (parts.next()?, parts.next().filter(|path| path.starts_with(b"/"))?);
    let body = Bytes::copy_from_slice(parts.next().unwrap_or_default());
    http::Request::builder().method(method).uri(target).body(body).ok()
}

struct Stage {
    kind: &'static str,
    simulation: Simulation,
    api: Arc<dyn BrokerApi>,
    port: Arc<dyn HttpDropIn>,
}

impl Stage {
    fn new(plugin: &SimulatorPlugin) -> Self {
        let clock = Clock::starting_at(plugin.trading_time);
        let simulation = plugin.start(clock.clone());
        let context = Context::simulated(Arc::new(simulation.clone()), clock, 1);
        let Adapter { api, drop_in } = plugin.adapter("127.0.0.1:1", &context).unwrap();
        let Some(DropIn::Http(port)) = drop_in else { panic!("link only HTTP brokers") };
        Self { kind: plugin.kind, simulation, api, port }
    }

    async fn play(&self, mut request: Request) {
        for (name, value) in self.credentials(&request) {
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        let before = self.placed();
        match self.port.route(&request) {
            Route::Write(_, intent) => self.write(&request, *intent).await,
            Route::Read(_) | Route::Once(_) => {
                let _ = self.port.forward(&request, &Caller::default()).await;
                assert_eq!(self.placed(), before, "an order went past the journal");
            }
            _ => {}
        }
    }

    /// Sends a write, and holds what the adapter read in it against what the broker did.
    async fn write(&self, request: &Request, intent: Intent) {
        let stored = serde_json::to_string(&intent).unwrap();
        assert_eq!(serde_json::from_str::<Intent>(&stored).unwrap(), intent);

        let (before, sent_at) = (self.placed(), self.simulation.now());
        let ours = (intent.client_id == ClientId::Wanted).then(|| format!("fuzz{before}"));
        let reduce_only =
            self.api.capabilities().reduce_only && request.body().len().is_multiple_of(4);
        let stamp = Stamp { client_id: ours.clone(), reduce_only, deadline: None };
        let receipt = self.port.submit(request, &stamp).await;

        let client_id = match &intent.client_id {
            ClientId::Own(id) => Some(id.clone()),
            _ => ours,
        };
        let lost = Lost::new(intent, client_id, sent_at..=sent_at);
        let found = self.api.find(&lost).await;
        let Some(order) = self.simulation.venue(|venue| venue.order(before + 1).cloned()) else {
            return;
        };
        if lost.intent.action == Action::Place {
            agrees(&lost, &order);
            let id = receipt.expect("an order was placed, and its bot was told otherwise").order_id;
            // A search that fails leaves the order unknown. One that finds nothing lets it lapse.
            let missed = found.is_ok_and(|found| found.iter().all(|found| found.order_id != id));
            assert!(!missed, "the search misses {lost:?}");
        }
    }

    fn placed(&self) -> u64 {
        self.simulation.venue(|venue| venue.placed())
    }

    fn credentials(&self, request: &Request) -> Vec<(&'static str, String)> {
        match self.kind {
            "alpaca" => vec![
                ("apca-api-key-id", "PKSIMULATED0000000000".into()),
                ("apca-api-secret-key", "simulated-alpaca-secret".into()),
            ],
            "kabustation" => vec![("x-api-key", self.token())],
            _ => self.signature(request),
        }
    }

    fn token(&self) -> String {
        let login = json!({ "APIPassword": "simulated-api-password" });
        let login = request(format!("POST /kabusapi/token {login}").as_bytes()).unwrap();
        let Route::Answer(reply) = self.port.route(&login) else { panic!("no token") };
        reply.parse::<Value>().unwrap()["Token"].as_str().unwrap().to_owned()
    }

    fn signature(&self, request: &Request) -> Vec<(&'static str, String)> {
        let time = self.simulation.now().as_millisecond().to_string();
        let path = request.uri().path().strip_prefix("/private").unwrap_or_default();
        let mut mac = Hmac::<Sha256>::new_from_slice(b"simulated-gmo-secret").unwrap();
        mac.update(format!("{time}{}{path}", request.method()).as_bytes());
        if request.method() == "POST" {
            mac.update(request.body());
        }
        let sign = hex::encode(mac.finalize().into_bytes());
        vec![("api-key", "simulated-gmo-key".into()), ("api-timestamp", time), ("api-sign", sign)]
    }
}

fn agrees(Lost { intent, client_id, .. }: &Lost, Placed { ticket, .. }: &Placed) {
    // An order of several legs counts spreads, and each leg has a multiple of that.
    let size =
        mamori_core::adapter::decimal(&ticket.details["spread_qty"]).unwrap_or(ticket.quantity);
    // One that nets is split into a close and an entry, and the close comes first.
    let split = intent.effect.is_none() && matches!(ticket.booking, Booking::Close(_));
    let same = intent.side.is_none_or(|side| side == ticket.side)
        && intent.quantity.is_none_or(|quantity| quantity == size || (split && quantity > size))
        && (client_id.is_none() || *client_id == ticket.client_id)
        && (intent.effect != Some(Effect::Close) || ticket.booking != Booking::Open);
    assert!(same, "the guard saw {intent:?}, and the broker {ticket:?}");
}
