//! The SDK's configuration on an operator's machine.

use std::time::Duration;

use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};
use aws_smithy_runtime_api::client::behavior_version::BehaviorVersion;
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use aws_smithy_types::base64;
use aws_smithy_types::timeout::TimeoutConfig;
use aws_types::SdkConfig;
use whasp_inbox_core::backend::Fault;

use crate::ca_bundle;

/// The operator's own credentials and region, found the way the AWS CLI finds them.
pub async fn operator_config() -> Result<SdkConfig, Fault> {
    let timeouts = TimeoutConfig::builder()
        .operation_attempt_timeout(Duration::from_secs(20))
        .operation_timeout(Duration::from_secs(60));
    let loader = aws_config::defaults(BehaviorVersion::v2026_12_14());
    let config = loader.http_client(http_client()?).timeout_config(timeouts.build()).load().await;
    match config.region() {
        Some(_) => Ok(config),
        None => Err(Fault::unavailable(
            "no AWS region is set; set AWS_REGION to the one that `sam deploy` was given, \
             or AWS_PROFILE to a profile that has it",
        )),
    }
}

/// The SDK's own client, put together as its default is, but on ring: the default needs aws-lc.
fn http_client() -> Result<SharedHttpClient, Fault> {
    let tls = TlsContext::builder().with_trust_store(trust_store()?).build();
    let tls = tls.map_err(|error| Fault::unavailable(error.to_string()))?;
    // `build_https` has no way to take a proxy.
    Ok(Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = Connector::builder()
            .tls_provider(Provider::Rustls(CryptoMode::Ring))
            .tls_context(tls.clone())
            .proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.build()
    }))
}

/// The machine's roots, unless `AWS_CA_BUNDLE` names others. The SDK panics at a certificate that
/// it cannot use, so it gets the checked ones and not the file.
fn trust_store() -> Result<TrustStore, Fault> {
    let Some(bundle) = ca_bundle::read().map_err(|error| Fault::unavailable(error.to_string()))? else {
        return Ok(TrustStore::default());
    };
    Ok(bundle.iter().map(base64::encode).fold(TrustStore::empty(), |store, root| {
        store
            .with_pem_certificate(format!("-----BEGIN CERTIFICATE-----\n{root}\n-----END CERTIFICATE-----\n"))
    }))
}
