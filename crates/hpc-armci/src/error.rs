//! Why a call fails. Every failure ends the job, so only its text matters.

pub type Result<T = ()> = std::result::Result<T, hpc_comm::BoxError>;

/// Returns a formatted error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::refusal(format_args!($($message)*)));
        }
    }};
}
pub(crate) use ensure;

#[cold]
pub fn refusal(message: std::fmt::Arguments<'_>) -> hpc_comm::BoxError {
    message.to_string().into()
}
