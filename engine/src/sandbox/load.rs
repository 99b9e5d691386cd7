//! From the bytes of a `.wasm` file to compiled code that is known to fit the contract.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::debug;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};
use wasmtime::{Config, Engine, Module, Precompiled};

use super::abi::{BATCH_INTERFACE, Contract, TIMER_INTERFACE};
use super::componentize::{Kind, LoadError, classify};
use super::function_cache::FunctionCache;
use super::host::{self, State};
use super::instance_pool::{self, SLOT_MEMORY};

/// The compiler and the host's imports, shared by all handlers.
pub struct Sandbox {
    linkers: Linkers,
    /// Made for the first plain command.
    instance_pool: OnceLock<Option<(Linkers, Arc<Semaphore>)>>,
}

struct Linkers {
    component: Linker<State>,
    module: wasmtime::Linker<State>,
}

/// A compiled handler.
pub struct Code {
    pub(super) template: Template,
    pub(super) pooled: Option<PooledCode>,
}

pub(super) enum Template {
    Component(InstancePre<State>, Entry),
    /// A plain command for WASI preview 1.
    Module(wasmtime::InstancePre<State>),
}

pub(super) enum Entry {
    Plugin {
        contract: Contract,
        init: ComponentExportIndex,
        handle: ComponentExportIndex,
        batch: Option<BatchEntry>,
        timer: Option<ComponentExportIndex>,
    },
    /// A plain command for WASI preview 2.
    Command(ComponentExportIndex),
}

pub(super) struct BatchEntry {
    pub takes_batches: ComponentExportIndex,
    pub handle: ComponentExportIndex,
}

impl Code {
    pub fn serialize(&self) -> Result<Vec<u8>, LoadError> {
        self.template.serialize()
    }
}

impl Template {
    fn serialize(&self) -> Result<Vec<u8>, LoadError> {
        match self {
            Self::Component(template, _) => template.component().serialize(),
            Self::Module(template) => template.module().serialize(),
        }
        .map_err(compile_error)
    }

    pub fn engine(&self) -> &Engine {
        match self {
            Self::Component(template, _) => template.engine(),
            Self::Module(template) => template.module().engine(),
        }
    }
}

fn config() -> Config {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .wasm_backtrace_max_frames(NonZeroUsize::new(32));
    config
}

fn compile_error(error: wasmtime::Error) -> LoadError {
    LoadError::Compile(format!("{error:#}"))
}

impl Sandbox {
    pub fn new() -> Result<Self, LoadError> {
        Ok(Self {
            linkers: Linkers::new(&config()).map_err(compile_error)?,
            instance_pool: OnceLock::new(),
        })
    }

    /// Takes from a tenth of a second to many seconds, on every core.
    pub fn compile(&self, wasm: &[u8]) -> Result<Code, LoadError> {
        let linkers = &self.linkers;
        let engine = self.linkers.component.engine();
        match classify(wasm)? {
            Kind::Component(wasm) => {
                linkers.link(&Component::from_binary(engine, &wasm).map_err(compile_error)?)
            }
            Kind::Command => {
                linkers.link_command(&Module::from_binary(engine, wasm).map_err(compile_error)?)
            }
        }
        .map(|template| self.code(template))
    }

    /// Like [`Sandbox::compile`] for a component, in a fraction of the time if most of its functions are known.
    pub fn compile_with(
        &self,
        component: &[u8],
        functions: Arc<FunctionCache>,
    ) -> Result<Code, LoadError> {
        // An engine has one such cache for life, so this one serves once.
        let compile = || {
            Engine::new(config().enable_incremental_compilation(functions)?)?
                .precompile_component(component)
        };
        let compiled = compile().map_err(compile_error)?;
        // SAFETY: the code was compiled just now.
        #[allow(unsafe_code)]
        unsafe {
            self.restore(&compiled)
        }
    }

    /// Differs between builds and machines whose compiled code is not interchangeable.
    pub fn fingerprint(&self) -> String {
        let mut hasher = DefaultHasher::new();
        (
            env!("CARGO_PKG_VERSION"),
            self.linkers
                .component
                .engine()
                .precompile_compatibility_hash(),
        )
            .hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }

    /// # Safety
    /// `compiled` is exactly what [`Code::serialize`] returned. It will run as native code.
    #[allow(unsafe_code)]
    pub unsafe fn restore(&self, compiled: &[u8]) -> Result<Code, LoadError> {
        // SAFETY: the caller's promise.
        unsafe { self.linkers.restore(compiled) }.map(|template| self.code(template))
    }

    fn code(&self, template: Template) -> Code {
        let is_command = !matches!(template, Template::Component(_, Entry::Plugin { .. }));
        let pooled = is_command.then(|| self.pooled(&template)).flatten();
        Code { template, pooled }
    }

    fn pooled(&self, template: &Template) -> Option<PooledCode> {
        let make = || {
            let linkers = Linkers::new(instance_pool::configure(&mut config()));
            let linkers = linkers.inspect_err(
                |error| debug!(%error, "no memory can be set aside for plain commands"),
            );
            Some((linkers.ok()?, instance_pool::slots()))
        };
        let (linkers, slots) = self.instance_pool.get_or_init(make).as_ref()?;
        // SAFETY: the code was serialised just now.
        #[allow(unsafe_code)]
        let template = template
            .serialize()
            .and_then(|compiled| unsafe { linkers.restore(&compiled) });
        let template = template
            .inspect_err(|error| debug!(%error, "the command does not fit the memory set aside"));
        Some(PooledCode {
            template: template.ok()?,
            slots: slots.clone(),
        })
    }
}

impl Linkers {
    fn new(config: &Config) -> wasmtime::Result<Self> {
        let engine = Engine::new(config)?;
        Ok(Self {
            component: host::linker(&engine)?,
            module: host::command_linker(&engine)?,
        })
    }

    /// # Safety
    /// As for [`Sandbox::restore`].
    #[allow(unsafe_code)]
    unsafe fn restore(&self, compiled: &[u8]) -> Result<Template, LoadError> {
        let engine = self.component.engine();
        // SAFETY: the caller's promise.
        unsafe {
            match Engine::detect_precompiled(compiled) {
                Some(Precompiled::Module) => self
                    .link_command(&Module::deserialize(engine, compiled).map_err(compile_error)?),
                _ => self.link(&Component::deserialize(engine, compiled).map_err(compile_error)?),
            }
        }
    }

    fn link_command(&self, module: &Module) -> Result<Template, LoadError> {
        let template = self.module.instantiate_pre(module);
        template
            .map(Template::Module)
            .map_err(|error| LoadError::Import(format!("{error:#}")))
    }

    fn link(&self, component: &Component) -> Result<Template, LoadError> {
        let function = |interface: &str, name| {
            component.get_export_index(Some(&component.get_export_index(None, interface)?), name)
        };
        let batch = || {
            Some(BatchEntry {
                takes_batches: function(BATCH_INTERFACE, "takes-batches")?,
                handle: function(BATCH_INTERFACE, "handle-batch")?,
            })
        };
        let plugin = |contract: Contract| {
            Some(Entry::Plugin {
                contract,
                init: function(contract.handler_interface(), "init")?,
                handle: function(contract.handler_interface(), "handle")?,
                batch: batch(),
                timer: function(TIMER_INTERFACE, "handle-timer"),
            })
        };
        let entry = Contract::NEWEST_FIRST
            .into_iter()
            .find_map(plugin)
            .or_else(|| function("wasi:cli/run@0.2.0", "run").map(Entry::Command))
            .ok_or(LoadError::NotAHandler)?;
        let template = self
            .component
            .instantiate_pre(component)
            .map_err(|error| LoadError::Import(format!("{error:#}")))?;
        Ok(Template::Component(template, entry))
    }
}

/// A command's code, loaded for the instance pool.
pub(super) struct PooledCode {
    pub template: Template,
    pub slots: Arc<Semaphore>,
}

impl PooledCode {
    /// The slot must outlive the instance's store.
    pub fn try_slot(&self, memory_limit: usize) -> Option<(&Template, OwnedSemaphorePermit)> {
        let slot = self
            .slots
            .clone()
            .try_acquire_owned()
            .ok()
            .filter(|_| memory_limit <= SLOT_MEMORY)?;
        Some((&self.template, slot))
    }
}
