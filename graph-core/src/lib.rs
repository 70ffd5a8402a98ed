//! The Throughline engine: state, graphs, the step machine and its log.
