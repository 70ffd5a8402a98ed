//! The State derive of Throughline.
