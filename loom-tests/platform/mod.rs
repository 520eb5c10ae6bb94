//! The platform that the models run on.
