//! AMD GPUs and their instructions, from gfx6 to gfx12.
//!
//! The files in `tables/` say what each instruction is called, which operands it takes and how it is encoded. An
//! [`Inst`] is one instruction as a plain value, which can be checked, encoded, decoded and printed:
//!
//! ```
//! use madcap_amd_isa::{Form, Inst, Op, Operand, Slot, Target};
//!
//! let target = Target::new("gfx1100", "").unwrap();
//! let mut add = Inst::new(&target, Op::V_ADD_F32).unwrap().in_form(Form::E64);
//! add[Slot::DST] = Operand::vgpr(0);
//! add[Slot::SRC0] = Operand::sgpr(4).with(Operand::NEG);
//! add.set_constant(&target, Slot::SRC1, 1.5f32.to_bits().into()).unwrap();
//! add.check(&target).unwrap();
//! assert_eq!(add.display(&target).to_string(), "v_add_f32_e64 v0, -s4, 0x3fc00000");
//!
//! let mut code = Vec::new();
//! add.encode(&target, &mut code);
//! assert_eq!(Inst::decode(&target, &code), Some((add, 12)));
//! ```

mod check;
mod check_alu;
mod constant;
mod decode;
mod encode;
mod feature;
mod form;
mod gpu;
mod image;
mod inst;
mod layout;
mod modifier;
mod name_hash;
mod operand;
mod print;
mod print_symbolic;
mod row;
pub mod symbolic;
mod table;
mod target;

pub use check::Fault;
pub use feature::{Feature, Features};
pub use form::Form;
pub use gpu::{GPUS, Generation, Gpu};
pub use inst::Inst;
pub use modifier::{Modifier, Syntax};
pub use operand::{Operand, Slot, Value};
pub use row::{Class, Element, Flags, Format, OperandSpec, Role, Row, SourceModifiers, Type};
pub use table::{Op, mnemonics};
pub use target::{Setting, Target};
