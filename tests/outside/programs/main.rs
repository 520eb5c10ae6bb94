//! Small services with no tags, of which half leak. With no argument it lists them, each with its set
//! and the function that leaks. With a name it runs that one, until its standard input is closed.

#[cfg(target_os = "linux")]
mod held_out;
#[cfg(target_os = "linux")]
mod service;
#[cfg(target_os = "linux")]
mod tuned;
#[cfg(target_os = "linux")]
mod tuned_later;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

#[cfg(target_os = "linux")]
fn main() {
    let wanted = std::env::args().nth(1);
    for (set, programs) in [
        ("tuned", tuned::PROGRAMS),
        ("tuned", tuned_later::PROGRAMS),
        ("held-out", held_out::PROGRAMS),
    ] {
        for (name, culprit, program) in programs {
            match &wanted {
                None => println!("{set} {name} {}", culprit.unwrap_or("-")),
                Some(wanted) if wanted == name => service::run(*program),
                Some(_) => {}
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {}
