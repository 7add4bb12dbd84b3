<all><name size="1">probezbbhb</name><name>Zoé &amp; probezbbhc</name><name/></all>
