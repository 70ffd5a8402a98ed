//! Who is calling, and what is theirs.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::{Deserialize, Serialize};
use throughline_core::{Metadata, Query};

use crate::ApiError;

/// The key of a thread's metadata that names its owner.
pub(crate) const OWNER: &str = "owner";

/// Who sent a request, as an [auth hook](crate::Server::auth) says. Their name is recorded with their decisions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    name: String,
    owner: Option<String>,
}

impl Caller {
    /// Someone who reaches everything on the server.
    pub fn admin(name: impl Into<String>) -> Self {
        Self { name: name.into(), owner: None }
    }

    /// Someone who reaches only their own threads, runs, crons, assistants and memory.
    pub fn user(name: impl Into<String>) -> Self {
        let name = name.into();
        Self { owner: Some(name.clone()), name }
    }

    /// Confines the caller to what belongs to `owner`, such as a team that several people share.
    #[must_use]
    pub fn within(self, owner: impl Into<String>) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }

    /// What [`Decision::by`](throughline_core::Decision::by) is given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whose things the caller is confined to.
    pub fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    /// Whether a thread, or anything else with this metadata, is theirs to see.
    pub(crate) fn may_see(&self, metadata: &Metadata) -> bool {
        self.owner().is_none_or(|owner| metadata.get(OWNER).is_some_and(|found| found == owner))
    }

    /// Marks metadata as that of something of theirs, whatever owner it named.
    pub(crate) fn claim(&self, mut metadata: Metadata) -> Metadata {
        metadata.extend(self.owner().map(|owner| (OWNER.into(), owner.into())));
        metadata
    }

    pub(crate) fn require_all(&self, action: &str) -> Result<(), ApiError> {
        self.owner().map_or(Ok(()), |_| Err(ApiError::forbidden(format!("only an admin can {action}"))))
    }

    /// Narrows a query to their threads. Call it last, so that no filter replaces it.
    pub(crate) fn narrow(&self, query: Query) -> Query {
        self.owner().into_iter().fold(query, |query, owner| query.metadata(OWNER, owner))
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        parts.extensions.get().cloned().ok_or_else(|| ApiError::unauthorized("this route does not know its caller"))
    }
}
