"""What an adapter's author uses: `Adapter`, `Host` and the HTTP client."""
