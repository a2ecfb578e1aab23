//! moomoo OpenD for mamori.
