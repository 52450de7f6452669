//! The stack's two secrets in Secrets Manager.

use std::collections::BTreeMap;

use aws_sdk_secretsmanager::Client;
use aws_types::SdkConfig;
use secrecy::{ExposeSecret, SecretString};
use whasp_inbox_core::backend::{Fault, Keys};
use whasp_inbox_core::settings::{Credentials, Source};

use crate::fault::failed;

/// What [`Secret::check_writable`] leaves in a secret that has no value. It is not base64, so it
/// can never pass for a signing key.
const NOT_SET: &str = "(not-set)";

/// One secret.
#[derive(Clone, Debug)]
pub struct Secret {
    client: Client,
    arn: String,
}

impl Secret {
    /// The secret with this ARN or name.
    pub fn new(config: &SdkConfig, arn: String) -> Self {
        Self { client: Client::new(config), arn }
    }

    /// Its value, if it has been given one.
    pub async fn get(&self) -> Result<Option<SecretString>, Fault> {
        match self.client.get_secret_value().secret_id(&self.arn).send().await {
            Ok(found) => {
                Ok(found.secret_string.filter(|value| !matches!(value.trim(), "" | NOT_SET)).map(Into::into))
            }
            Err(error)
                if error.as_service_error().is_some_and(|error| error.is_resource_not_found_exception()) =>
            {
                Ok(None)
            }
            Err(error) => Err(failed("secretsmanager:GetSecretValue")(error)),
        }
    }

    /// Replaces its value.
    pub async fn put(&self, value: &SecretString) -> Result<(), Fault> {
        let request =
            self.client.put_secret_value().secret_id(&self.arn).secret_string(value.expose_secret());
        request.send().await.map(drop).map_err(failed("secretsmanager:PutSecretValue"))
    }

    /// Proves that [`put`](Self::put) is allowed, by writing back what is there.
    pub async fn check_writable(&self) -> Result<(), Fault> {
        self.put(&self.get().await?.unwrap_or_else(|| NOT_SET.into())).await
    }

    /// Its value as signing keys.
    pub async fn keys(&self) -> Result<Keys, Fault> {
        let not_set = "the signing secret is not set; run `whasp-inbox webhook register --stack NAME`";
        let value = self.get().await?.ok_or_else(|| Fault::unavailable(not_set))?;
        value.expose_secret().parse::<Keys>().map_err(|error| Fault::unavailable(error.to_string()))
    }

    /// Its value as a JSON object of settings.
    pub async fn settings(&self) -> Result<BTreeMap<String, String>, Fault> {
        let Some(value) = self.get().await? else { return Ok(BTreeMap::new()) };
        serde_json::from_str(value.expose_secret()).map_err(|_| {
            Fault::unavailable(
                r#"the credentials secret must be JSON such as {"WHASP_API_KEY": "…", "AGENT_TOKEN": "…"}"#,
            )
        })
    }

    /// The credentials among its [`settings`](Self::settings).
    pub async fn credentials(&self) -> Result<Credentials, Fault> {
        let settings = self.settings().await?;
        Credentials::read(&Source(&|name| settings.get(name).cloned()))
            .map_err(|error| Fault::unavailable(format!("in the credentials secret, {error}")))
    }
}
