//! Upgrades on the real network, with the same names, proxy and TLS as any other request.

use bytes::BytesMut;
use http::StatusCode;

use super::{Network, Pool, fault};
use crate::Fault;
use crate::transport::upgrade::REPLY_LIMIT;
use crate::transport::{Request, Upgrade, Verbatim, strip_hop_by_hop};

impl Network {
    pub(super) async fn switch_protocols(&self, request: Request) -> Result<Upgrade, Fault> {
        let request = reqwest::Request::try_from(request).map_err(fault)?;
        let client = self.client(request.url(), Pool::Writes)?;
        let mut response = client.execute(request).await.map_err(fault)?;
        let (status, mut headers) = (response.status(), response.headers().clone());
        if status == StatusCode::SWITCHING_PROTOCOLS {
            let stream = Box::new(response.upgrade().await.map_err(fault)?);
            return Ok(Upgrade::Switched(Verbatim { status, headers, ..Verbatim::default() }, stream));
        }
        let mut body = BytesMut::new();
        while body.len() < REPLY_LIMIT
            && let Some(chunk) = response.chunk().await.map_err(fault)?
        {
            body.extend_from_slice(&chunk);
        }
        strip_hop_by_hop(&mut headers);
        Ok(Upgrade::Refused(Verbatim { status, headers, body: body.freeze() }))
    }
}
