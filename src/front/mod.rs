//! The front doors, through which a program allocates and says which tag is current.

pub(crate) mod scope;
