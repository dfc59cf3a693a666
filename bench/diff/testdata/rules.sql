create alias note for 'Rules.note';
create alias customer for 'Rules.customer';
create table o(id int primary key, c int, amt decimal(10,2), note varchar(60));
insert into o select x, customer(x), mod(x,977)/3.0, note(x) from system_range(1,30000);
create index ic on o(c);
select count(*), sum(s) from (select c, sum(amt) s from o group by c);
select count(*) from o a join o b on a.c=b.c where a.amt>b.amt;
select count(*) from o where regexp_like(note,'.*7.*3$');
