//! A compiler: naga, from WGSL to Metal.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use naga::back::msl;
use naga::compact::{KeepUnused, compact};
use naga::valid::{Capabilities, ValidationFlags, Validator};

pub fn run() -> u64 {
    let mut rng = Rng::with_seed(3);
    let mut hasher = DefaultHasher::new();
    for functions in [40, 600, 150, 20, 900, 300] {
        let metal = compile(&shader(functions, &mut rng));
        assert_eq!(metal.matches("\nmetal::float4 stage").count(), functions);
        assert!(!metal.contains("never_called"));
        metal.hash(&mut hasher);
    }
    hasher.finish()
}

fn compile(source: &str) -> String {
    let validate = |module: &naga::Module| {
        Validator::new(ValidationFlags::all(), Capabilities::default()).validate(module).unwrap()
    };
    let mut module = naga::front::wgsl::parse_str(source).unwrap();
    validate(&module);
    compact(&mut module, KeepUnused::No);
    let info = validate(&module);
    msl::write_string(&module, &info, &Default::default(), &Default::default()).unwrap().0
}

/// A compute shader whose entry point calls `functions` functions, and one more that nothing calls.
fn shader(functions: usize, rng: &mut Rng) -> String {
    let mut text = "@group(0) @binding(0) var<storage, read_write> cells: array<vec4f>;\n\
                    fn never_called() {}\n"
        .to_owned();
    for number in 0..functions {
        text += &format!("fn stage{number}(v0: vec4f, v1: vec4f) -> vec4f {{\nvar sum = v0;\n");
        for known in 2..rng.usize(4..24) {
            text += &format!("let v{known} = {};\n", expression(3, known, rng));
            let value = expression(2, known + 1, rng);
            text += &match rng.u32(..4) {
                0 => {
                    format!("if sum.x < v{known}.y {{ sum += {value}; }} else {{ sum *= 0.5; }}\n")
                }
                1 => format!("for (var i = 0u; i < 4u; i++) {{ sum += cells[i] * {value}; }}\n"),
                _ => format!("sum -= {value};\n"),
            };
        }
        text += "return sum;\n}\n";
    }
    text += "@compute @workgroup_size(64) fn main(@builtin(local_invocation_index) id: u32) {\n";
    text.extend((0..functions).map(|n| format!("cells[id] = stage{n}(cells[id], cells[{n}]);\n")));
    text + "}\n"
}

/// A vector made of the first `known` variables.
fn expression(depth: u32, known: usize, rng: &mut Rng) -> String {
    if depth == 0 {
        return format!("v{}", rng.usize(..known));
    }
    let [left, right] = [depth - 1, rng.u32(..depth)].map(|depth| expression(depth, known, rng));
    match rng.u32(..5) {
        0 => format!("({left} + {right})"),
        1 => format!("({left} * {right}.wzyx)"),
        2 => format!("max({left}, {right})"),
        3 => format!("mix({left}, {right}, 0.{})", rng.u32(1..100)),
        _ => format!("vec4f({left}.xy, length({right}), 1.0)"),
    }
}
