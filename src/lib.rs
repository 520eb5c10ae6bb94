//! A global allocator that knows where the memory went.

#![deny(unsafe_code)]
