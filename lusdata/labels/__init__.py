"""Labels in and out, agreement between labellers, and which frames to label next."""
