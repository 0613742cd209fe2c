//! Rota's review page.
