//! The SDK's configuration inside a function, with no search for credentials or profiles.

use std::time::Duration;

use aws_sdk_dynamodb::config::{
    Credentials, IdentityCache, SharedCredentialsProvider, StalledStreamProtectionConfig,
};
use aws_smithy_async::rt::sleep::TokioSleep;
use aws_smithy_runtime_api::client::behavior_version::BehaviorVersion;
use aws_smithy_types::timeout::TimeoutConfig;
use aws_types::SdkConfig;
use aws_types::region::Region;
use whasp_inbox_core::settings::{BadSetting, Source};

use crate::connector::{ATTEMPT_TIME, Connector};
use crate::shortcut::{Operation, Shortcut};

const ENV: Source<'static> = Source::ENVIRONMENT;

pub(super) struct Config {
    shared: SdkConfig,
    region: String,
    credentials: Credentials,
    pub connector: Connector,
}

impl Config {
    pub fn from_environment() -> Result<Self, BadSetting> {
        let (connector, region) = (Connector::new()?, ENV.require("AWS_REGION")?);
        // Lambda gives an instance one set of credentials for its whole life.
        let (key, secret) = (ENV.require("AWS_ACCESS_KEY_ID")?, ENV.require("AWS_SECRET_ACCESS_KEY")?);
        let credentials = Credentials::new(key, secret, ENV.get("AWS_SESSION_TOKEN"), None, "environment");
        let timeouts = TimeoutConfig::builder()
            .operation_attempt_timeout(ATTEMPT_TIME)
            .operation_timeout(Duration::from_secs(6));
        let shared = SdkConfig::builder()
            .behavior_version(BehaviorVersion::v2026_12_14())
            .region(Region::new(region.clone()))
            .credentials_provider(SharedCredentialsProvider::new(credentials.clone()))
            .identity_cache(IdentityCache::no_cache())
            .http_client(connector.for_sdk())
            .sleep_impl(TokioSleep::new())
            .timeout_config(timeouts.build())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .build();
        Ok(Self { shared, region, credentials, connector })
    }

    /// Where a service is. It is spelt out here so that a connection can be opened ahead.
    pub fn endpoint(&self, service: &str) -> String {
        ENV.get("AWS_ENDPOINT_URL").unwrap_or_else(|| {
            let suffix = ENV.get("URL_SUFFIX").unwrap_or_else(|| "amazonaws.com".into());
            format!("https://{service}.{}.{suffix}", self.region)
        })
    }

    pub fn shortcut(&self, operation: Operation) -> Shortcut {
        let url = format!("{}/", self.endpoint(operation.service).trim_end_matches('/'));
        let (region, identity) = (self.region.clone(), self.credentials.clone().into());
        Shortcut { operation, url, region, identity, connector: self.connector.clone() }
    }

    pub fn for_service(&self, service: &str) -> SdkConfig {
        self.shared.to_builder().endpoint_url(self.endpoint(service)).build()
    }
}
