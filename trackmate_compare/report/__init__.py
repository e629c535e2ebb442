"""What a comparison shows: tables, figures and the page that holds them."""
