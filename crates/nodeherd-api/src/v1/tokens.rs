//! Tokens. Admin only.

use axum::Json;
use axum::extract::{Path, State};
use http::StatusCode;
use nodeherd_core::model::access::Enrolment;
use nodeherd_wire::lxd::TrustToken;
use nodeherd_wire::v1::{AutoscalerBody, AutoscalerPost, TokenBody, TokenList, TokenPost};
use serde_json::Value;
use utoipa_axum::routes;

use super::{InCluster, Routes, Service};
use crate::error::Reply;
use crate::extract::{Body, Context};
use crate::tls::{Authority, Identity};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(create_autoscaler_certificate))
}

/// Lists the tokens, without their secrets.
#[utoipa::path(get, path = "/v1/tokens", tag = "tokens", responses((status = 200, description = "The tokens", body = TokenList)))]
async fn list_tokens(State(control): Service, context: Context) -> Reply<Json<TokenList>> {
    Ok(Json(TokenList {
        tokens: control.auth.tokens(&context.caller).await?.iter().map(Into::into).collect(),
    }))
}

/// Makes a token. Its secret is in this reply and nowhere else.
#[utoipa::path(post, path = "/v1/tokens", tag = "tokens", request_body = TokenPost,
    responses((status = 201, description = "The token", body = TokenBody)))]
async fn create_token(
    State(control): Service,
    context: Context,
    Body(body): Body<Value>,
) -> Reply<(StatusCode, Json<TokenBody>)> {
    let (name, grant, for_lxc) = TokenPost::decode(&body)?;
    let (token, secret) = control.auth.create_token(&context.caller, name, grant, for_lxc).await?;
    let text = match (&token.lxc, control.https()) {
        (Some(Enrolment::OpenUntil(end)), Some((url, fingerprint))) => {
            let address = url.trim_start_matches("https://");
            let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            let trust = TrustToken {
                client_name: token.name.to_string(),
                fingerprint: fingerprint.into(),
                addresses: Some(vec![if has_port { address.into() } else { format!("{address}:443") }]),
                secret: secret.expose().into(),
                expires_at: Some(*end),
                identity_type: String::new(),
            };
            trust.encode()
        }
        _ => secret.expose().into(),
    };
    Ok((StatusCode::CREATED, Json(TokenBody { token: Some(text), ..(&token).into() })))
}

/// Makes a certificate with which a cluster autoscaler scales this cluster's groups. It is listed and revoked as a token.
#[utoipa::path(post, path = "/v1/clusters/{cluster}/autoscaler/certificates", tag = "tokens", params(InCluster),
    request_body = AutoscalerPost, responses((status = 201, description = "What the autoscaler needs", body = AutoscalerBody)))]
async fn create_autoscaler_certificate(
    State(control): Service,
    context: Context,
    Path(path): Path<InCluster>,
    Body(body): Body<Value>,
) -> Reply<(StatusCode, Json<AutoscalerBody>)> {
    let unmade = |error: String| nodeherd_control::Error::Unavailable(error);
    let (state, address) = control.autoscaler.destination(&context.caller, &path.cluster).await?;
    let lifetime = jiff::SignedDuration::from_hours(24 * (i64::from(AutoscalerPost::decode(&body)?) + 1));
    let expiry = (control.now() + lifetime)
        .to_zoned(jiff::tz::TimeZone::UTC)
        .start_of_day()
        .map_err(|error| unmade(error.to_string()))?;
    let authority = Authority::of(&control).await?;
    let identity = authority
        .client(state.cluster.name.as_str(), expiry.date())
        .map_err(|error| unmade(error.to_string()))?;
    let fingerprint = identity.fingerprint().unwrap_or_default();
    let token =
        control.autoscaler.trust(&context.caller, &path.cluster, &fingerprint, expiry.timestamp()).await?;
    let Identity { certificate, key } = identity;
    let ca_certificate = authority.certificate();
    Ok((
        StatusCode::CREATED,
        Json(AutoscalerBody {
            token: (&token).into(),
            address: address.into(),
            ca_certificate,
            certificate,
            key,
        }),
    ))
}

/// Revokes a token.
#[utoipa::path(delete, path = "/v1/tokens/{token}", tag = "tokens", params(("token" = String, Path, description = "The token's name.")),
    responses((status = 204, description = "It no longer works")))]
async fn revoke_token(
    State(control): Service,
    context: Context,
    Path(name): Path<String>,
) -> Reply<StatusCode> {
    control.auth.revoke_token(&context.caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
