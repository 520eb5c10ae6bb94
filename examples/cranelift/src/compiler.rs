//! Compiles each line `NAME = CALLEE * COUNT` to a function that calls CALLEE so many times.

use std::collections::HashMap;
use std::error::Error;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{AbiParam, InstBuilder, SourceLoc, types::I64};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, ir};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use nmt::Tag;
use nmt::code::{self, Kind, Line};
use nmt::vm::{Protection, Region, page_size};

static COMPILER: Tag = Tag::new("jit/compiler");
static CODE: Tag = Tag::new("jit/code");

/// The built-in functions have this type too. The argument is the number of calls that are left.
pub type Function = extern "C" fn(u64);

/// Dropping it releases the region, which removes the functions from perf's and gdb's view too.
pub struct Compiler {
    isa: OwnedTargetIsa,
    region: Region,
    used: usize,
    functions: HashMap<String, Function>,
}

impl Compiler {
    pub fn new(built_in: &[(&str, Function)]) -> Result<Compiler, Box<dyn Error>> {
        let _tag = COMPILER.enter();
        let mut flags = settings::builder();
        // gdb and the heap profiler walk through generated code by its frame pointers.
        flags.set("preserve_frame_pointers", "true")?;
        Ok(Compiler {
            isa: isa::lookup(target_lexicon::HOST)?.finish(settings::Flags::new(flags))?,
            region: Region::reserve(16 << 20, &CODE)?,
            used: 0,
            functions: built_in.iter().map(|&(name, function)| (name.into(), function)).collect(),
        })
    }

    pub fn compile(&mut self, file: &str, source: &str) -> Result<(), Box<dyn Error>> {
        let _tag = COMPILER.enter();
        for (line, text) in (1..).zip(source.lines()) {
            let [name, "=", callee, "*", count] = text.split_whitespace().collect::<Vec<_>>()[..]
            else {
                return Err(format!("{file}:{line}: expected NAME = CALLEE * COUNT").into());
            };
            let callee = self.function(callee)?;
            let mut context = Context::for_function(self.repeat(callee, count.parse()?, line));
            let compiled = context.compile(&*self.isa, &mut ControlPlane::default());
            let compiled = compiled.map_err(|error| error.inner)?;

            let (bytes, places) = (compiled.code_buffer(), compiled.buffer.get_srclocs_sorted());
            let start = self.install(bytes)?;
            let lines: Vec<_> = (places.iter().filter(|place| !place.loc.is_default()))
                .map(|place| Line::new(place.start as usize, file, place.loc.bits()))
                .collect();
            code::add_with_lines(start.addr(), bytes.len(), name, Kind::Function, &lines)?;
            // SAFETY: Cranelift compiled a whole function of this signature, which needs no relocation.
            let function = unsafe { std::mem::transmute::<*mut u8, Function>(start) };
            self.functions.insert(name.into(), function);
        }
        Ok(())
    }

    pub fn run(&self, name: &str) -> Result<(), Box<dyn Error>> {
        self.function(name).map(|function| function(0))
    }

    /// The result is good for as long as the region is.
    fn function(&self, name: &str) -> Result<Function, Box<dyn Error>> {
        Ok(*self.functions.get(name).ok_or_else(|| format!("no function is called {name}"))?)
    }

    /// `for left in (1..=count).rev() { callee(left) }`
    fn repeat(&self, callee: Function, count: u32, line: u32) -> ir::Function {
        let mut function = ir::Function::new();
        let mut signature = ir::Signature::new(self.isa.default_call_conv());
        signature.params.push(AbiParam::new(I64));
        function.signature = signature.clone();
        let signature = function.import_signature(signature);
        let mut scratch = FunctionBuilderContext::new();
        let mut builder = FunctionBuilder::new(&mut function, &mut scratch);
        let [entry, body, exit] = [(); 3].map(|()| builder.create_block());
        builder.append_block_params_for_function_params(entry);
        let left = builder.append_block_param(body, I64);
        builder.set_srcloc(SourceLoc::new(line));

        builder.switch_to_block(entry);
        let count = builder.ins().iconst(I64, i64::from(count));
        builder.ins().brif(count, body, &[count.into()], exit, &[]);

        builder.switch_to_block(body);
        let callee = builder.ins().iconst(I64, callee as usize as i64);
        builder.ins().call_indirect(signature, callee, &[left]);
        let left = builder.ins().iadd_imm(left, -1);
        builder.ins().brif(left, body, &[left.into()], exit, &[]);

        builder.switch_to_block(exit);
        builder.ins().return_(&[]);
        builder.seal_all_blocks();
        builder.finalize();
        function
    }

    /// Each function gets pages of its own, which are never writable and executable at once.
    fn install(&mut self, bytes: &[u8]) -> Result<*mut u8, nmt::Error> {
        let pages = self.used..self.used + bytes.len().next_multiple_of(page_size());
        self.region.commit(pages.clone())?;
        self.used = pages.end;
        let start = self.region.as_ptr().wrapping_add(pages.start);
        // SAFETY: those pages were committed just now, and have room for the bytes.
        unsafe { start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.region.protect(pages, Protection::ReadExecute)?;
        Ok(start)
    }
}
