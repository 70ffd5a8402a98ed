//! Models, tools and the plan-confirm-execute nodes for Throughline.
