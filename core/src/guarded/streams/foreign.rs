//! Streams with other credentials. Each has a link of its own, and nothing in it is read or changed.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use http::{HeaderMap, Uri, header};
use tokio::time::timeout;

use super::socket::{self, CLOSE_TIMEOUT, Socket, Wire, is_data};
use crate::Fault;
use crate::stream::Message;
use crate::transport::{Request, Transport, Upgrade};

const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// Sends a bot's upgrade to the broker as it is.
pub(super) async fn upgrade(
    transport: &dyn Transport,
    mut request: Request,
    uri: Uri,
) -> Result<Upgrade, Fault> {
    *request.uri_mut() = uri;
    socket::ask_for_upgrade(request.headers_mut());
    timeout(OPEN_TIMEOUT, transport.upgrade(request)).await.map_err(std::io::Error::from)?
}

/// Joins a bot whose socket is open already to a new one at the broker, until either closes.
pub(super) async fn relay(
    transport: &dyn Transport,
    mut bot: Socket,
    uri: Uri,
    mut headers: HeaderMap,
    login: Message,
    is_greeted: bool,
) {
    // The bot was granted neither of these.
    headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    headers.remove(header::SEC_WEBSOCKET_PROTOCOL);
    let mut request = Request::default();
    *request.uri_mut() = uri;
    *request.headers_mut() = headers;
    let open = async {
        let mut broker = socket::dial(transport, request).await.ok()?;
        // The bot has had its greeting.
        while is_greeted && !is_data(&broker.next().await?.ok()?) {}
        broker.send(socket::wire(login)).await.ok().map(|()| broker)
    };
    let Ok(Some(mut broker)) = timeout(OPEN_TIMEOUT, open).await else { return };
    let reason = loop {
        let (frame, other) = tokio::select! {
            biased;
            frame = bot.next() => (frame, &mut broker),
            frame = broker.next() => (frame, &mut bot),
        };
        match frame {
            Some(Ok(Wire::Close(reason))) => break reason,
            // Each socket answers its own pings.
            Some(Ok(frame)) if !is_data(&frame) => {}
            Some(Ok(frame)) => {
                if other.send(frame).await.is_err() {
                    return;
                }
            }
            Some(Err(_)) | None => return,
        }
    };
    let close = |socket| socket::close(socket, reason.clone(), CLOSE_TIMEOUT);
    tokio::join!(close(bot), close(broker));
}
