//! Encryption at rest.

#[cfg(feature = "encryption")]
pub use keyring::Keyring;

use crate::Error;

/// The keys that a [`Storage`](crate::Storage) has, if any.
#[derive(Clone, Default)]
pub(crate) struct Cipher(#[cfg(feature = "encryption")] pub(super) Option<std::sync::Arc<Keyring>>);

#[cfg(not(feature = "encryption"))]
impl Cipher {
    pub(crate) fn current_key(&self) -> Option<u32> {
        None
    }

    pub(crate) fn encrypt(&self, _: &[u8], _: &[u8]) -> Result<Vec<u8>, Error> {
        Err(crate::error::error!(Encrypted, "there is no key"))
    }

    pub(crate) fn decrypt(&self, key: u32, _: &[u8], _: &[u8]) -> Result<Vec<u8>, String> {
        Err(format!("is encrypted with key {key}: turn on the `encryption` feature"))
    }
}

#[cfg(feature = "encryption")]
mod keyring {
    use std::collections::BTreeMap;

    use chacha20poly1305::aead::{Aead, Generate, KeyInit, Payload};
    use chacha20poly1305::{XChaCha20Poly1305, XNonce};

    use super::{Cipher, Error};
    use crate::error::error;

    /// Numbered 256-bit keys for XChaCha20-Poly1305. The one with the highest number encrypts, and all decrypt.
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # let (old_key, new_key) = ([1; 32], [2; 32]);
    /// let keys = throughline::Keyring::new(1, &old_key).with(2, &new_key);
    /// let storage = Storage::from(Memory::new()).with_encryption(keys);
    /// ```
    #[derive(Clone)]
    pub struct Keyring(BTreeMap<u32, XChaCha20Poly1305>);

    impl Keyring {
        /// A ring with one key, which should come from a secure random source.
        pub fn new(id: u32, key: &[u8; 32]) -> Self {
            Self(BTreeMap::new()).with(id, key)
        }

        /// Adds a key.
        #[must_use]
        pub fn with(mut self, id: u32, key: &[u8; 32]) -> Self {
            self.0.insert(id, XChaCha20Poly1305::new(key.into()));
            self
        }
    }

    impl std::fmt::Debug for Keyring {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.debug_tuple("Keyring").field(&self.0.keys()).finish()
        }
    }

    impl Cipher {
        fn current(&self) -> Option<(&u32, &XChaCha20Poly1305)> {
            self.0.as_ref()?.0.last_key_value()
        }

        pub(crate) fn current_key(&self) -> Option<u32> {
            self.current().map(|(id, _)| *id)
        }

        /// Returns the nonce and then the ciphertext. The nonce is long enough to be drawn at random.
        pub(crate) fn encrypt(&self, msg: &[u8], aad: &[u8]) -> Result<Vec<u8>, Error> {
            let nonce = XNonce::generate();
            let sealed = self.current().and_then(|(_, key)| key.encrypt(&nonce, Payload { msg, aad }).ok());
            Ok([&nonce[..], &sealed.ok_or_else(|| error!(Encrypted, "encryption failed"))?].concat())
        }

        pub(crate) fn decrypt(&self, id: u32, sealed: &[u8], aad: &[u8]) -> Result<Vec<u8>, String> {
            let key = self.0.as_ref().and_then(|ring| ring.0.get(&id));
            let key =
                key.ok_or_else(|| format!("is encrypted with key {id}, which `with_encryption` was not given"))?;
            let open = |(nonce, msg): (&[u8; 24], _)| key.decrypt(nonce.into(), Payload { msg, aad }).ok();
            sealed
                .split_first_chunk()
                .and_then(open)
                .ok_or_else(|| format!("does not open with key {id}: the key is wrong, or it was altered"))
        }
    }
}
