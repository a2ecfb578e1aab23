//! The OpenAPI document, generated from the handlers and their types.

use axum::Json;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, RefOr, Response};

use super::{
    access, config, halts, incidents, jobs, journal, keys, metrics, positions, status, trading,
};
use crate::wire::Problem;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "mamori",
        description = "One API for every broker, behind the guard. A caller may name itself with \
                       the header X-Mamori-Service.",
    ),
    security(("token" = [])),
    components(schemas(Problem)),
    paths(
        trading::quote, trading::balance, trading::positions, trading::orders, trading::place,
        trading::cancel, status::status, halts::halt, halts::resume,
        journal::list, journal::show, journal::resolve, journal::release, jobs::list, jobs::run,
        jobs::log, access::login_link, access::log_in, status::health, metrics::metrics,
        positions::list, incidents::list, incidents::uptime, jobs::runs, access::sessions, access::revoke_session,
        access::revoke_sessions, access::log_out, config::compare, config::reload,
        keys::issue, keys::revoke,
    ),
)]
struct Document;

pub async fn document() -> Json<openapi::OpenApi> {
    let mut document = Document::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);

    let paths = document.paths.paths.values_mut();
    for call in paths.flat_map(|path| [&mut path.get, &mut path.post, &mut path.delete]).flatten() {
        let responses = &mut call.responses.responses;
        responses.insert("default".to_owned(), Response::new("An error").into());
        for (status, response) in responses {
            if let (false, RefOr::T(error)) = (status.starts_with('2'), response) {
                let problem = Content::new(Some(Ref::from_schema_name("Problem")));
                error.content.insert("application/problem+json".to_owned(), problem.into());
            }
        }
    }
    Json(document)
}
