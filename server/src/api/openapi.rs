//! Builds the router and its OpenAPI document from one list, so that they cannot differ.

use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, get, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::App;

pub(super) struct Api {
    router: Router<App>,
    schemas: SchemaGenerator,
    paths: Value,
    /// The path and method that were added last, which the other methods describe.
    last: (&'static str, String),
}

impl Default for Api {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), schemas: settings.into_generator(), paths: json!({}), last: Default::default() }
    }
}

impl Api {
    pub(super) fn add<T: 'static>(
        mut self,
        method: Method,
        path: &'static str,
        handler: impl Handler<T, App>,
        summary: &str,
    ) -> Self {
        self.last = (path, method.as_str().to_lowercase());
        self.router = self.router.route(path, on(MethodFilter::try_from(method).expect("a common method"), handler));
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters =
            names.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
        let operation = json!({ "summary": summary, "tags": [path.split('/').nth(1)], "parameters": parameters.collect::<Value>() });
        self.describe(|it| *it = operation).gives("application/json")
    }

    fn describe(mut self, change: impl FnOnce(&mut Value)) -> Self {
        change(&mut self.paths[self.last.0][&self.last.1]);
        self
    }

    pub(super) fn takes<T: JsonSchema>(mut self) -> Self {
        let schema = self.schemas.subschema_for::<T>();
        self.describe(|it| it["requestBody"] = json!({ "content": { "application/json": { "schema": schema } } }))
    }

    pub(super) fn query(self, names: &[&str]) -> Self {
        let added = names.iter().map(|name| json!({ "name": name, "in": "query", "schema": { "type": "string" } }));
        self.describe(|it| it["parameters"].as_array_mut().expect("`add` made the list").extend(added))
    }

    fn answers(self, status: &str, answer: Value) -> Self {
        let error =
            json!({ "type": "object", "properties": { "detail": { "type": "string" } }, "required": ["detail"] });
        let refusal = json!({ "description": "An error", "content": { "application/json": { "schema": error } } });
        self.describe(|it| it["responses"] = json!({ status: answer, "default": refusal }))
    }

    pub(super) fn gives(self, media_type: &str) -> Self {
        self.answers("200", json!({ "description": "Success", "content": { media_type: {} } }))
    }

    pub(super) fn events(self) -> Self {
        self.gives("text/event-stream")
    }

    pub(super) fn empty(self) -> Self {
        self.answers("204", json!({ "description": "Success" }))
    }

    pub(super) fn into_router(mut self) -> Router<App> {
        let healthy = json!({ "200": { "description": "The server takes work and reaches its storage" } });
        self.paths["/ok"] = json!({ "get": { "summary": "Health", "security": [], "responses": healthy } });
        let key = json!({ "type": "apiKey", "in": "header", "name": "x-api-key" });
        let document = json!({
            "openapi": "3.1.0",
            "info": { "title": "Throughline", "version": env!("CARGO_PKG_VERSION") },
            "security": [{ "key": [] }, {}],
            "paths": self.paths,
            "components": { "schemas": self.schemas.take_definitions(true), "securitySchemes": { "key": key } },
        });
        let document = std::sync::Arc::new(document);
        self.router.route("/openapi.json", get(async move || axum::Json(document)))
    }
}
